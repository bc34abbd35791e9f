#include "nn/backbones/vit_weights.hpp"

#include <array>
#include <cmath>

#include <fmt/format.h>

#include "lockstep/nn/position_table.hpp"

#include "nn/backbones/tensor_names.hpp"

namespace lockstep::nn {
namespace {

/// In the order in which they are applied.
constexpr Ending kVitNames[]{
    {"embeddings.patch_embeddings.projection.", "patch_embed.proj."},
    {"embeddings.position_embeddings", "pos_embed"},
    {"embeddings.", ""},
    {"register_tokens", "reg_token"},
    {"encoder.layer.", "blocks."},
    {"attention.attention.", "attn."},
    {"attention.output.dense.", "attn.proj."},
    {"attention.q_proj.", "attn.query."},
    {"attention.k_proj.", "attn.key."},
    {"attention.v_proj.", "attn.value."},
    {"attention.o_proj.", "attn.proj."},
    {"layernorm_before.", "norm1."},
    {"layernorm_after.", "norm2."},
    {"layernorm.", "norm."},
    {"intermediate.dense.", "mlp.fc1."},
    {"output.dense.", "mlp.fc2."},
    {"layer_scale", "ls"},
    {"lambda1", "gamma"},
};

/// The side of the square grid that a table of positions has after its `leading` rows, or 0.
Index square_side(const Tensor& positions, Index leading) {
  if (positions.shape.size() != 3 || positions.shape[0] != 1 || positions.shape[1] <= leading) {
    return 0;
  }
  const Index cells = positions.shape[1] - leading;
  const Index side = std::lround(std::sqrt(cells));
  return side * side == cells ? side : 0;
}

}  // namespace

std::string vit_name(const std::string& given) {
  NameReader reader(given);
  for (const char* model : {"vit.", "dinov2.", "dinov2_with_registers."}) reader.take(model);
  std::string name = reader.rest();
  for (const auto& [theirs, ours] : kVitNames) replace_in_name(name, theirs, ours);
  return name == "mask_token" || name.starts_with("pooler.") ? "" : name;
}

void stack_projections(NamedTensors& weights) {
  std::vector<std::string> queries;
  for (const auto& [name, tensor] : weights) {
    if (name_holds(name, ".attn.query.") && !tensor.shape.empty()) queries.push_back(name);
  }
  for (const std::string& query : queries) {
    const auto named = [&](const char* part) {
      std::string name = query;
      replace_in_name(name, "query", part);
      return name;
    };
    const std::array parts{query, named("key"), named("value")};
    Shape shape = weights.at(query).shape;
    const auto fits = [&](const std::string& part) {
      return weights.contains(part) && weights.at(part).shape == shape;
    };
    if (!std::ranges::all_of(parts, fits)) continue;
    std::vector<float> stacked;
    for (const std::string& part : parts) {
      std::ranges::copy(weights.at(part).to_floats(), std::back_inserter(stacked));
      weights.erase(part);
    }
    shape[0] *= 3;
    weights[named("qkv")] = Tensor::from_floats(shape, stacked);
  }
}

void fold_class_position(NamedTensors& weights, PatchGrid own) {
  if (!weights.contains("pos_embed") || !weights.contains("cls_token")) return;
  Tensor& positions = weights.at("pos_embed");
  Tensor& token = weights.at("cls_token");
  if (square_side(positions, 1) == 0 || token.shape != Shape{1, 1, positions.shape[2]}) return;
  // The model's own grid may have one cell more than a square, as 2 by 5 has.
  if (positions.shape[1] == own.cells()) return;
  const std::vector<float> rows = positions.to_floats();
  std::vector<float> sum = token.to_floats();
  for (std::size_t c = 0; c < sum.size(); ++c) sum[c] += rows[c];
  token = Tensor::from_floats(token.shape, sum);
  positions = Tensor::from_floats({1, positions.shape[1] - 1, positions.shape[2]},
                                  std::span(rows).subspan(sum.size()));
}

std::string fit_positions(NamedTensors& weights, PatchGrid wanted, const std::string& filter,
                          Index leading) {
  if (!weights.contains("pos_embed")) return "";
  Tensor& positions = weights.at("pos_embed");
  const Index side = square_side(positions, leading);
  if (side == 0 || side * side == wanted.cells()) return "";
  positions = resized_positions(positions, {side, side}, {wanted.height, wanted.width}, filter);
  return fmt::format("Their positions are resized from {0}x{0} to {1}x{2}.", side, wanted.height,
                     wanted.width);
}

}  // namespace lockstep::nn
