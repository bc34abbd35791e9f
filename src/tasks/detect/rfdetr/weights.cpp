#include "tasks/detect/rfdetr/weights.hpp"

#include <algorithm>
#include <array>
#include <regex>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/pretrained.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

/// Regular expressions and what replaces them, applied in their order.
using Renamings = std::initializer_list<std::pair<const char*, const char*>>;

/// The names of transformers' modules, which a saved state_dict() has.
constexpr Renamings kFromModules{
    {R"(^model\.)", ""},
    {R"(^backbone\.backbone\.)", "backbone."},
    {R"(^backbone\.projector\.layer_norm)", "projector.norm"},
    {R"(^backbone\.projector\.projector_layer)", "projector"},
    {R"(^projector\.bottlenecks)", "projector.m"},
    {R"(^(projector\..*)conv(\d))", "$1cv$2"},
    {R"(^(decoder\.|enc_out))", "transformer.$1"},
    {R"(self_attn_layer_norm)", "norm1"},
    {R"(cross_attn_layer_norm)", "norm2"},
    {R"(^(transformer\..*)\.layer_norm)", "$1.norm3"},
    {R"(^(transformer\..*)\.mlp\.fc)", "$1.linear"},
    {R"(decoder\.layernorm)", "decoder.norm"},
    {R"(self_attn\.o_proj)", "self_attn.out_proj"},
    {R"(self_attn\.v_proj)", "self_attn.v"},
    {R"(^reference_point_embed)", "refpoint_embed"},
};

constexpr Renamings kFromAuthors{
    {R"(^backbone\.0\.encoder\.encoder\.)", "backbone."},
    {R"(^backbone\.0\.projector\.stages\.0\.0)", "projector"},
    {R"(^backbone\.0\.projector\.stages\.0\.1)", "projector.norm"},
    {R"(^(projector\..*)\.bn\.)", "$1.norm."},
    {R"(in_proj_)", "in_proj."},
};

constexpr Renamings kToAuthors{
    {R"(in_proj\.)", "in_proj_"},
    {R"(^projector\.norm)", "backbone.0.projector.stages.0.1"},
    {R"(^(projector\..*)\.norm\.)", "$1.bn."},
    {R"(^projector)", "backbone.0.projector.stages.0.0"},
    {R"(^backbone\.norm)", "backbone.layernorm"},
    {R"(^backbone\.patch_embed\.proj)", "backbone.embeddings.patch_embeddings.projection"},
    {R"(^backbone\.pos_embed)", "backbone.embeddings.position_embeddings"},
    {R"(^backbone\.(\w+_token))", "backbone.embeddings.$1"},
    {R"(^backbone\.blocks)", "backbone.encoder.layer"},
    {R"(\.attn\.proj)", ".attention.output.dense"},
    {R"(\.attn\.)", ".attention.attention."},
    {R"(\.ls(\d)\.gamma)", ".layer_scale$1.lambda1"},
    {R"(^backbone\.(?!0))", "backbone.0.encoder.encoder."},
};

NamedTensors renamed_by(NamedTensors weights, Renamings renamings) {
  // Matching takes stack for each character.
  constexpr std::size_t kLongestName = 256;
  for (const auto& [pattern, replacement] : renamings) {
    const std::regex expression(pattern);
    weights = nn::renamed(std::move(weights), [&, with = replacement](const std::string& name) {
      return name.size() > kLongestName ? name : std::regex_replace(name, expression, with);
    });
  }
  return weights;
}

Tensor rows_of(const Tensor& tensor, Range rows) {
  const std::vector<float> all = tensor.to_floats();
  const Index width = std::ssize(all) / tensor.shape[0];
  Shape shape = tensor.shape;
  shape[0] = rows.size();
  return Tensor::from_floats(shape,
                             std::span(all).subspan(rows.begin * width, rows.size() * width));
}

/// A module, and how many of the equal parts of a stacked one it holds.
using Parts = std::vector<std::pair<std::string, Index>>;

/// Cuts the module `whole` along its rows. A tensor that does not divide is left for loading to
/// name.
void unstack(NamedTensors& weights, const std::string& parent, const std::string& whole,
             const Parts& parts) {
  for (const char* leaf : {".weight", ".bias"}) {
    const auto found = weights.find(parent + whole + leaf);
    if (found == weights.end() || element_count(found->second.shape) < 3 ||
        found->second.shape[0] % 3 != 0) {
      continue;
    }
    const Tensor stacked = std::move(weights.extract(found).mapped());
    Range rows;
    for (const auto& [name, thirds] : parts) {
      rows = {rows.end, rows.end + thirds * stacked.shape[0] / 3};
      weights[parent + name + leaf] = rows_of(stacked, rows);
    }
  }
}

/// Joins two modules along their rows, if both are there and fit.
void stack(NamedTensors& weights, const std::string& first, const std::string& second,
           const std::string& whole) {
  for (const char* leaf : {".weight", ".bias"}) {
    const auto upper = weights.find(first + leaf);
    const auto lower = weights.find(second + leaf);
    if (upper == weights.end() || lower == weights.end()) continue;
    Shape shape = upper->second.shape;
    const Shape& other = lower->second.shape;
    if (shape.empty() || other.empty() ||
        !std::equal(shape.begin() + 1, shape.end(), other.begin() + 1, other.end())) {
      continue;
    }
    shape[0] += other[0];
    std::vector<float> values = upper->second.to_floats();
    std::ranges::copy(lower->second.to_floats(), std::back_inserter(values));
    weights.erase(upper);
    weights.erase(lower);
    weights[whole + leaf] = Tensor::from_floats(shape, values);
  }
}

std::string attention_of(Index layer) {
  return fmt::format("transformer.decoder.layers.{}.self_attn.", layer);
}

constexpr std::array kQueryTables{"query_feat.weight", "refpoint_embed.weight"};

/// Gives the tables of queries our shape, and leaves out the groups and queries that the model
/// lacks. Further queries repeat theirs, and part ways since each has a proposal of its own.
/// Returns a sentence if the numbers differ.
std::string fit_queries(NamedTensors& weights, const DecoderSizes& sizes) {
  Index groups = 0;
  while (weights.contains(fmt::format("transformer.enc_output.{}.weight", groups))) ++groups;
  // Copies of a group would get the same gradients for ever.
  if (groups > 0 && groups < sizes.groups) {
    throw BadInput(
        "The weights have {0} groups of queries, and the model {1}. "
        "Add --set model.decoder.groups={0}.",
        groups, sizes.groups);
  }
  Index queries = 0;
  for (const char* name : kQueryTables) {
    if (!weights.contains(name) || weights.at(name).shape.size() < 2) continue;
    Tensor& table = weights.at(name);
    const Index rows = table.shape.end()[-2];
    const Index width = table.shape.back();
    if (rows * width != element_count(table.shape)) continue;
    table.shape = {1, rows, width};
    if (groups == 0 || rows == 0 || rows % groups != 0) continue;
    queries = rows / groups;
    const std::vector<float> all = table.to_floats();
    std::vector<float> kept;
    for (Index group = 0; group < sizes.groups; ++group) {
      for (Index query = 0; query < sizes.queries; ++query) {
        std::copy_n(all.begin() + (group * queries + query % queries) * width, width,
                    std::back_inserter(kept));
      }
    }
    table = Tensor::from_floats({1, sizes.groups * sizes.queries, width}, kept);
  }
  if (queries == 0 || (groups == sizes.groups && queries == sizes.queries)) return "";
  for (Index group = sizes.groups; group < groups; ++group) {
    for (const char* module : {"output", "output_norm", "out_class_embed", "out_bbox_embed"}) {
      const std::string prefix = fmt::format("transformer.enc_{}.{}.", module, group);
      std::erase_if(weights, [&](const auto& entry) { return entry.first.starts_with(prefix); });
    }
  }
  return fmt::format("Of their {} groups of {} queries, the model takes the first {}, {} {}.",
                     groups, queries, sizes.groups,
                     queries < sizes.queries ? "repeated to" : "with", sizes.queries);
}

/// Of the authors' models, Base alone has patches of 14 at DINOv2's own positions.
bool is_authors_base(const NamedTensors& weights) {
  const auto found = weights.find("backbone.0.encoder.encoder.embeddings.position_embeddings");
  return found != weights.end() && found->second.shape == Shape{1, 1 + 37 * 37, 384};
}

}  // namespace

Pretrained map_weights(NamedTensors weights, const Model& model) {
  const bool base = is_authors_base(weights);
  weights = renamed_by(renamed_by(std::move(weights), kFromModules), kFromAuthors);
  for (Index layer = 0; layer < model.decoder.layers; ++layer) {
    const std::string parent = attention_of(layer);
    unstack(weights, parent, "in_proj", {{"qk", 2}, {"v", 1}});
    stack(weights, parent + "q_proj", parent + "k_proj", parent + "qk");
  }
  Index layers = 0;
  while (weights.contains(attention_of(layers) + "out_proj.weight")) ++layers;
  const std::string note = fit_queries(weights, model.decoder);
  Pretrained result =
      map_model_weights(std::move(weights), *model.backbone, std::string(kBackboneModule) + '.',
                        {"projector.", "transformer.", "query_feat.", "refpoint_embed.",
                         "class_embed.", "bbox_embed."});
  result.optional = [others = result.optional](const std::string& name) {
    return name.find("class_embed.") != std::string::npos || others(name);
  };
  if (!note.empty()) result.notes.push_back(note);
  if (base) result.structure = {{"model.windows", "4"}, {"model.maps", "[2,5,8,11]"}};
  if (layers > 0) result.structure["model.decoder.layers"] = std::to_string(layers);
  return result;
}

NamedTensors for_authors(NamedTensors ours, const Model& model) {
  for (Index layer = 0; layer < model.decoder.layers; ++layer) {
    const std::string parent = attention_of(layer);
    stack(ours, parent + "qk", parent + "v", parent + "in_proj");
  }
  for (Index block = 0; block < model.vit.depth; ++block) {
    unstack(ours, fmt::format("backbone.blocks.{}.attn.", block), "qkv",
            {{"query", 1}, {"key", 1}, {"value", 1}});
  }
  for (const char* name : kQueryTables) ours.at(name).shape.erase(ours.at(name).shape.begin());
  // Their DINOv2 has this from its pre-training, and never uses it.
  ours["backbone.mask_token"] = Tensor::zeros(DType::f32, {1, model.vit.width});
  return renamed_by(std::move(ours), kToAuthors);
}

}  // namespace lockstep::tasks::detect::rfdetr
