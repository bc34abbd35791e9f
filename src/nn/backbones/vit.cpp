// ViT and DINOv2, with timm's module names.

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/device/products.hpp"
#include "lockstep/nn/backbone.hpp"

#include "nn/backbones/branch_layers.hpp"
#include "nn/backbones/keys.hpp"
#include "nn/backbones/positions.hpp"
#include "nn/backbones/vit_weights.hpp"

namespace lockstep::nn {
namespace {

struct VitDesign {
  std::string_view name;
  Index width;
  Index depth;

  bool is_dinov2() const { return name.starts_with("dinov2"); }
};

constexpr VitDesign kVits[]{
    {"vit_tiny", 192, 12},      {"vit_small", 384, 12},    {"vit_base", 768, 12},
    {"vit_large", 1024, 24},    {"dinov2_small", 384, 12}, {"dinov2_base", 768, 12},
    {"dinov2_large", 1024, 24},
};
constexpr Index kVitHeadSize = 64;

class VisionTransformer final : public Backbone {
 public:
  explicit VisionTransformer(const config::Recipe& recipe)
      : design_(*std::ranges::find(kVits, recipe.text("model.backbone"), &VitDesign::name)),
        width_(integer_or(recipe, "model.width", design_.width)),
        depth_(integer_or(recipe, "model.depth", design_.depth)),
        heads_(integer_or(recipe, "model.heads", std::max<Index>(1, width_ / kVitHeadSize))),
        hidden_(static_cast<Index>(static_cast<double>(width_) * recipe.number("model.mlp_ratio"))),
        patch_(integer_or(recipe, "model.patch", design_.is_dinov2() ? 14 : 16)),
        stride_(integer_or(recipe, "model.patch_stride", patch_)),
        registers_(recipe.integer("model.registers")),
        qkv_bias_(recipe.flag("model.qkv_bias")),
        epsilon_(static_cast<float>(recipe.number("model.norm_epsilon"))),
        drop_(recipe, depth_) {
    if (width_ % heads_ != 0 || !device::attends_with_head_size(width_ / heads_)) {
      throw BadInput(
          "a width of {} does not make {} heads of a multiple of 8 channels, up to 256. Change "
          "model.width or model.heads.",
          width_, heads_);
    }
    if (recipe.has("model.score_scale")) {
      score_scale_ = static_cast<float>(recipe.number("model.score_scale"));
    }
    // The published models were trained on images of this side.
    const Index side = std::max<Index>(1, (design_.is_dinov2() ? 518 : 224) / patch_);
    grid_ = {side, side};
    if (recipe.has("model.position_grid")) {
      const auto given = recipe.integers("model.position_grid");
      grid_ = {given[0], given[1]};
    }
    filter_ = design_.is_dinov2() && registers_ == 0 ? "bicubic" : "antialiased";
    if (recipe.has("model.position_resize")) filter_ = recipe.text("model.position_resize");
  }

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    graph::Graph& graph = scope.graph();
    const PatchGrid grid = grid_of(graph, images);
    const Value all = layer_norm(scope / "norm", encode(scope, images, false), epsilon_);
    const Value patches = slice_rows(graph, all, {1 + registers_, 1 + registers_ + grid.cells()});
    return {{reshape(graph, patches, {graph.batch(), grid.height, grid.width, width_}), stride_}};
  }

  /// The class token.
  Value embed(const Scope& scope, Value images) const override {
    const Value token =
        reshape(scope.graph(), encode(scope, images, true), {scope.graph().batch(), width_});
    return layer_norm(scope / "norm", token, epsilon_, DType::f32);
  }

  std::vector<std::string> classifier_names() const override { return {"head", "classifier"}; }

  std::string variable_name(const std::string& given) const override { return vit_name(given); }

  BackboneWeights map_weights(NamedTensors weights) const override {
    BackboneWeights mapped = Backbone::map_weights(std::move(weights));
    stack_projections(mapped.tensors);
    if (registers_ > 0) fold_class_position(mapped.tensors, grid_);
    const std::string note = fit_positions(mapped.tensors, grid_, filter_, class_positions());
    if (!note.empty()) mapped.notes.push_back(note);
    return mapped;
  }

 private:
  Index class_positions() const { return registers_ == 0 ? 1 : 0; }

  /// Pixels past the last whole patch are left out.
  PatchGrid grid_of(const graph::Graph& graph, Value images) const {
    const Shape shape = graph.type(images).shape;
    if (std::min(shape[1], shape[2]) < patch_) {
      throw BadInput("images of {}x{} are smaller than a patch of {}, which is {} pixels a side",
                     shape[1], shape[2], design_.name, patch_);
    }
    return {(shape[1] - patch_) / stride_ + 1, (shape[2] - patch_) / stride_ + 1};
  }

  /// The class token, the registers and the patches, with their positions.
  Value tokens(const Scope& scope, Value images) const {
    graph::Graph& graph = scope.graph();
    const auto learned = [&](const std::string& name, Index count, double deviation) {
      return scope.variable(name, {1, count, width_}, graph::Role::token,
                            graph::Init::normal(deviation));
    };
    const PatchGrid grid = grid_of(graph, images);
    std::vector parts{broadcast(graph, learned("cls_token", 1, 1e-6))};
    if (registers_ > 0) parts.push_back(broadcast(graph, learned("reg_token", registers_, 1e-6)));
    Value positions = learned("pos_embed", class_positions() + grid_.cells(), kBranchDeviation);
    if (grid != grid_ || registers_ > 0) {
      graph::RowMix mix = resize_positions(grid_, grid, filter_, class_positions());
      if (registers_ > 0) mix.rows.insert(mix.rows.begin(), 1 + registers_, {});
      positions = mix_rows(graph, positions, mix);
    }
    const Value patches = conv(scope / "patch_embed" / "proj", images,
                               {.channels = width_,
                                .kernel = patch_,
                                .stride = stride_,
                                .padding = 0,
                                .bias = true,
                                .init = ConvInit::pytorch});
    parts.push_back(
        reshape(graph, cast(graph, patches, DType::f32), {graph.batch(), grid.cells(), width_}));
    return add(graph, concatenate(graph, parts, 1), broadcast(graph, positions));
  }

  /// All tokens after the last block, or the class token alone, which spares most of that block.
  Value encode(const Scope& scope, Value images, bool class_token_only) const {
    graph::Graph& graph = scope.graph();
    Value x = tokens(scope.below(depth_ + 1), images);
    for (Index i = 0; i < depth_; ++i) {
      const Scope block = scope.below(depth_ - i) / "blocks" / i;
      const auto add_to_sum = [&](const std::string& name, graph::Branch branch) {
        if (design_.is_dinov2()) branch.scale = layer_scale(block / name, width_, 1e-5);
        branch.drop = drop_.of(block / name, i);
        x = add_branch(graph, x, branch);
      };
      const Dense qkv{3 * width_};
      const Value normalised = layer_norm(block / "norm1", x, epsilon_);
      const Value packed = qkv_bias_ ? qkv(block / "attn" / "qkv", normalised)
                                     : qkv.product(block / "attn" / "qkv", normalised);
      Value mixed = attention(graph, packed, heads_, score_scale_);
      if (class_token_only && i == depth_ - 1) {
        mixed = slice_rows(graph, mixed, {0, 1});
        x = slice_rows(graph, x, {0, 1});
      }
      const Scope projection = block / "attn" / "proj";
      add_to_sum("ls1", {Dense{width_}.product(projection, mixed), Dense{width_}.bias(projection)});
      add_to_sum("ls2",
                 perceptron(block / "mlp", layer_norm(block / "norm2", x, epsilon_), hidden_));
    }
    return x;
  }

  VitDesign design_;
  Index width_;
  Index depth_;
  Index heads_;
  Index hidden_;
  Index patch_;
  Index stride_;
  Index registers_;
  bool qkv_bias_;
  float epsilon_;
  std::optional<float> score_scale_;
  StochasticDepth drop_;
  /// That of the stored positions.
  PatchGrid grid_;
  std::string filter_;
};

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

BackboneKind vit_kind() {
  BackboneKind kind{.keys = vit_keys(), .make = [](const config::Recipe& recipe) {
                      return std::make_unique<VisionTransformer>(recipe);
                    }};
  for (const VitDesign& design : kVits) kind.names.emplace_back(design.name);
  return kind;
}

}  // namespace lockstep::nn
