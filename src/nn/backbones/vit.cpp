#include "nn/backbones/vit.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/device/products.hpp"

#include "nn/backbones/keys.hpp"
#include "nn/backbones/vit_weights.hpp"

namespace lockstep::nn {
namespace {

struct VitDesign {
  std::string_view name;
  Index width;
  Index depth;
};

constexpr VitDesign kVits[]{
    {"vit_tiny", 192, 12},      {"vit_small", 384, 12},    {"vit_base", 768, 12},
    {"vit_large", 1024, 24},    {"dinov2_small", 384, 12}, {"dinov2_base", 768, 12},
    {"dinov2_large", 1024, 24},
};
constexpr Index kVitHeadSize = 64;

bool is_dinov2(const std::string& name) {
  return name.starts_with("dinov2");
}

std::vector<config::Key> vit_keys() {
  using config::integer;
  using config::kOptional;
  using config::number;
  return {
      integer("model.width", kOptional, "A token's channels, if not the published number.")
          .between(8, 4096),
      integer("model.depth", kOptional, "The blocks, if not the published number.").between(1, 64),
      integer("model.heads", kOptional, "The heads of attention, if not one for each 64 channels.")
          .between(1, 512)
          .binds_weights(config::Binding::strict),
      number("model.mlp_ratio", "4", "How much wider than a token its perceptron is.")
          .between(1, 16),
      config::flag("model.qkv_bias", "true", "Whether queries, keys and values have biases."),
      number("model.score_scale", kOptional,
             "Multiplies the scores of attention, if not 1 over the root of a head's channels.")
          .between(1e-3, 1)
          .binds_weights(config::Binding::strict),
      integer("model.patch", kOptional, "A patch's side, if not 16, or 14 for DINOv2.")
          .between(1, 64),
      integer("model.patch_stride", kOptional,
              "The pixels from one patch to the next, to make them overlap.")
          .between(1, 64)
          .binds_weights(),
      integer("model.registers", "0", "Further tokens without positions; DINOv2 has 0 or 4.")
          .between(0, 64),
      config::integers("model.position_grid", kOptional,
                       "Height and width of the stored positions, if not the published model's. "
                       "They are resized to any input.")
          .of_length(2)
          .between(1, 256)
          .binds_weights(),
      config::text(
          "model.position_resize", kOptional,
          "How positions are resized. Unless given, `antialiased` as in timm, or `bicubic` "
          "for DINOv2 without registers.")
          .one_of({"antialiased", "bicubic", "bilinear"})
          .binds_weights(),
      number("model.norm_epsilon", "1e-6", "What a layer norm adds to the variance.")
          .above(0)
          .at_most(1)
          .binds_weights(),
      drop_path_key(),
  };
}

}  // namespace

VitSizes vit_sizes(const config::Recipe& recipe) {
  const std::string& name = recipe.text("model.backbone");
  const VitDesign& design = *std::ranges::find(kVits, name, &VitDesign::name);
  VitSizes sizes{.width = integer_or(recipe, "model.width", design.width),
                 .depth = integer_or(recipe, "model.depth", design.depth),
                 .patch = integer_or(recipe, "model.patch", is_dinov2(name) ? 14 : 16)};
  sizes.heads = integer_or(recipe, "model.heads", std::max<Index>(1, sizes.width / kVitHeadSize));
  // The published models were trained on images of this side.
  std::vector<Index> grid(2, std::max<Index>(1, (is_dinov2(name) ? 518 : 224) / sizes.patch));
  if (recipe.has("model.position_grid")) grid = recipe.integers("model.position_grid");
  sizes.grid_height = grid[0];
  sizes.grid_width = grid[1];
  return sizes;
}

VisionTransformer::VisionTransformer(const config::Recipe& recipe)
    : name_(recipe.text("model.backbone")),
      sizes_(vit_sizes(recipe)),
      hidden_(
          static_cast<Index>(static_cast<double>(sizes_.width) * recipe.number("model.mlp_ratio"))),
      stride_(integer_or(recipe, "model.patch_stride", sizes_.patch)),
      registers_(recipe.integer("model.registers")),
      qkv_bias_(recipe.flag("model.qkv_bias")),
      epsilon_(static_cast<float>(recipe.number("model.norm_epsilon"))),
      drop_(recipe, sizes_.depth),
      filter_(is_dinov2(name_) && registers_ == 0 ? "bicubic" : "antialiased") {
  if (sizes_.width % sizes_.heads != 0 ||
      !device::attends_with_head_size(sizes_.width / sizes_.heads)) {
    throw BadInput(
        "a width of {} does not make {} heads of a multiple of 8 channels, up to 256. Change "
        "model.width or model.heads.",
        sizes_.width, sizes_.heads);
  }
  if (recipe.has("model.score_scale")) {
    score_scale_ = static_cast<float>(recipe.number("model.score_scale"));
  }
  if (recipe.has("model.position_resize")) filter_ = recipe.text("model.position_resize");
}

std::vector<FeatureMap> VisionTransformer::build(const Scope& scope, Value images) const {
  graph::Graph& graph = scope.graph();
  const PatchGrid grid = grid_of(graph, images);
  const Value all = final_norm(scope, encode(scope, images, false));
  const Value patches = slice_rows(graph, all, {1 + registers_, 1 + registers_ + grid.cells()});
  return {
      {reshape(graph, patches, {graph.batch(), grid.height, grid.width, sizes_.width}), stride_}};
}

Value VisionTransformer::embed(const Scope& scope, Value images) const {
  graph::Graph& graph = scope.graph();
  const Value token = reshape(graph, encode(scope, images, true), {graph.batch(), sizes_.width});
  return final_norm(scope, token, DType::f32);
}

std::string VisionTransformer::variable_name(const std::string& given) const {
  return vit_name(given);
}

BackboneWeights VisionTransformer::map_weights(NamedTensors weights) const {
  BackboneWeights mapped = Backbone::map_weights(std::move(weights));
  stack_projections(mapped.tensors);
  if (registers_ > 0) fold_class_position(mapped.tensors, stored_grid());
  const std::string note = fit_positions(mapped.tensors, stored_grid(), filter_, class_positions());
  if (!note.empty()) mapped.notes.push_back(note);
  return mapped;
}

PatchGrid VisionTransformer::grid_of(const graph::Graph& graph, Value images) const {
  const Shape shape = graph.type(images).shape;
  if (std::min(shape[1], shape[2]) < sizes_.patch) {
    throw BadInput("images of {}x{} are smaller than a patch of {}, which is {} pixels a side",
                   shape[1], shape[2], name_, sizes_.patch);
  }
  return {(shape[1] - sizes_.patch) / stride_ + 1, (shape[2] - sizes_.patch) / stride_ + 1};
}

Value VisionTransformer::tokens(const Scope& scope, Value images) const {
  graph::Graph& graph = scope.graph();
  const Scope lowest = scope.below(sizes_.depth + 1);
  const auto learned = [&](const std::string& name, Index count, double deviation) {
    return lowest.variable(name, {1, count, sizes_.width}, graph::Role::token,
                           graph::Init::normal(deviation));
  };
  const PatchGrid grid = grid_of(graph, images);
  const PatchGrid stored = stored_grid();
  std::vector parts{broadcast(graph, learned("cls_token", 1, 1e-6))};
  if (registers_ > 0) parts.push_back(broadcast(graph, learned("reg_token", registers_, 1e-6)));
  Value positions = learned("pos_embed", class_positions() + stored.cells(), kBranchDeviation);
  if (grid != stored || registers_ > 0) {
    graph::RowMix mix = resize_positions(stored, grid, filter_, class_positions());
    if (registers_ > 0) mix.rows.insert(mix.rows.begin(), 1 + registers_, {});
    positions = mix_rows(graph, positions, mix);
  }
  const Value patches = conv(lowest / "patch_embed" / "proj", images,
                             {.channels = sizes_.width,
                              .kernel = sizes_.patch,
                              .stride = stride_,
                              .padding = 0,
                              .bias = true,
                              .init = ConvInit::pytorch});
  parts.push_back(reshape(graph, cast(graph, patches, DType::f32),
                          {graph.batch(), grid.cells(), sizes_.width}));
  return add(graph, concatenate(graph, parts, 1), broadcast(graph, positions));
}

Value VisionTransformer::block(const Scope& scope, Value x, Index index,
                               const Attending& how) const {
  graph::Graph& graph = scope.graph();
  const Index width = sizes_.width;
  const Scope own = scope.below(sizes_.depth - index) / "blocks" / index;
  const auto add_to_sum = [&](const std::string& name, graph::Branch branch) {
    if (is_dinov2(name_)) branch.scale = layer_scale(own / name, width, 1e-5);
    branch.drop = drop_.of(own / name, index);
    x = add_branch(graph, x, branch);
  };
  const Dense qkv{3 * width};
  const Value normalised = layer_norm(own / "norm1", x, epsilon_);
  const Value packed = qkv_bias_ ? qkv(own / "attn" / "qkv", normalised)
                                 : qkv.product(own / "attn" / "qkv", normalised);
  Value mixed = attention_in_runs(graph, packed, how.runs, sizes_.heads, score_scale_);
  if (how.class_token_only) {
    mixed = slice_rows(graph, mixed, {0, 1});
    x = slice_rows(graph, x, {0, 1});
  }
  const Scope projection = own / "attn" / "proj";
  add_to_sum("ls1", {Dense{width}.product(projection, mixed), Dense{width}.bias(projection)});
  add_to_sum("ls2", perceptron(own / "mlp", layer_norm(own / "norm2", x, epsilon_), hidden_));
  return x;
}

Value VisionTransformer::final_norm(const Scope& scope, Value x, std::optional<DType> dtype) const {
  return layer_norm(scope / "norm", x, epsilon_, dtype);
}

Value VisionTransformer::encode(const Scope& scope, Value images, bool class_token_only) const {
  Value x = tokens(scope, images);
  for (Index i = 0; i < sizes_.depth; ++i) {
    x = block(scope, x, i, {.class_token_only = class_token_only && i == sizes_.depth - 1});
  }
  return x;
}

BackboneKind vit_kind() {
  BackboneKind kind{.keys = vit_keys(), .make = [](const config::Recipe& recipe) {
                      return std::make_unique<VisionTransformer>(recipe);
                    }};
  for (const VitDesign& design : kVits) kind.names.emplace_back(design.name);
  return kind;
}

}  // namespace lockstep::nn
