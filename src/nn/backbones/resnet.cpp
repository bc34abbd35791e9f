// ResNets with torchvision's names, and fast-reid's for the parts that it adds.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/config/dependence.hpp"
#include "lockstep/nn/norm_layer.hpp"
#include "lockstep/nn/staged_backbone.hpp"

#include "nn/backbones/keys.hpp"
#include "nn/backbones/tensor_names.hpp"

namespace lockstep::nn {
namespace {

using graph::Init;
using graph::Role;

enum class Block { basic, bottleneck };

struct Design {
  std::string name;
  Block block;
  /// Blocks in each stage. A stage is twice as wide as the one before, and half as fine.
  std::vector<Index> stages;
  std::vector<Index> non_local;
  Index width = 64;
  /// A 3x3 stem at full resolution, as He et al. use on CIFAR-10.
  bool for_small_images = false;
};

const std::vector<Design>& designs() {
  static const std::vector<Design> all{
      {"resnet8", Block::basic, {1, 1, 1}, {}, 16, true},
      {"resnet18", Block::basic, {2, 2, 2, 2}},
      {"resnet34", Block::basic, {3, 4, 6, 3}},
      {"resnet50", Block::bottleneck, {3, 4, 6, 3}, {0, 2, 3, 0}},
      {"resnet101", Block::bottleneck, {3, 4, 23, 3}, {0, 2, 9, 0}},
  };
  return all;
}

Value instance_and_batch_norm(const Scope& scope, Value x, const NormLayer& norm) {
  graph::Graph& graph = scope.graph();
  const Index channels = scope.channels(x);
  const Index half = channels / 2;
  const Value first = instance_norm(scope / "IN", slice_channels(graph, x, {0, half}));
  const Value second = norm(scope / "BN", slice_channels(graph, x, {half, channels}));
  return concatenate(graph, {first, second});
}

/// Squeeze-excite as Hu et al. (2018) have it: without biases, and gated by a sigmoid.
Value excite(const Scope& scope, Value x) {
  constexpr Index kReduction = 16;
  graph::Graph& graph = scope.graph();
  const auto dense = [&](Index layer, Value input, Index outputs) {
    const Index inputs = scope.channels(input);
    const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(inputs)));
    const Value weight = (scope / layer).variable("weight", {outputs, inputs}, Role::weight, init);
    return graph::linear(graph, input, weight);
  };
  const Index channels = scope.channels(x);
  const Value squeezed =
      dense(0, global_average_pool(graph, x), std::max<Index>(1, channels / kReduction));
  const Value gate = dense(2, relu(graph, squeezed), channels);
  return scale_channels(graph, x, activate(graph, gate, graph::Activation::sigmoid));
}

Value biased_pointwise(const Scope& scope, Value x, Index channels) {
  return conv(scope, x, {.channels = channels, .bias = true, .init = ConvInit::pytorch});
}

/// fast-reid's inner width is 1, so its attention over all pairs of places is theta mean(phi g).
Value non_local(const Scope& scope, Value x, const NormLayer& norm) {
  graph::Graph& graph = scope.graph();
  const auto project = [&](const std::string& name) {
    return cast(graph, biased_pointwise(scope / name, x, 1), DType::f32);
  };
  const Value g = project("g");
  const Value context = global_average_pool(graph, multiply(graph, project("phi"), g));
  const Value response = scale_channels(graph, project("theta"), context);
  const Value widened = biased_pointwise(
      scope / "W" / 0, cast(graph, response, graph.type(x).dtype), scope.channels(x));
  // With a scale of 0 the block starts as the identity, and leaves pretrained weights undisturbed.
  return add(graph, norm.silent(scope / "W" / 1, widened), x);
}

Tensor channels_of(const Tensor& vector, Range channels) {
  const std::vector<float> values = vector.to_floats();
  return Tensor::from_floats({channels.size()},
                             std::span(values).subspan(channels.begin, channels.size()));
}

/// Layers that a key adds, known by a piece of their tensors' names.
struct Addition {
  const char* marker;
  const char* title;
  const char* key;
};

constexpr Addition kIbnLayers{".IN.", "IBN layers", "model.ibn"};
constexpr Addition kGates{".se.", "squeeze-excite gates", "model.squeeze_excite"};
constexpr Addition kNonLocalBlocks{"NL_", "non-local blocks", "model.non_local"};

/// Whether the model has them and the file does not. The opposite is BadInput.
bool lacks(BackboneWeights& weights, const Addition& addition, bool in_model) {
  const bool in_file = std::ranges::any_of(
      weights.tensors, [&](const auto& entry) { return name_holds(entry.first, addition.marker); });
  if (in_file == in_model) return false;
  if (in_file) {
    throw BadInput("the weights do not fit: they have {}, and the model does not. Set {}=true",
                   addition.title, addition.key);
  }
  weights.mismatch =
      fmt::format("the model has {}, and they do not. Set {}=false", addition.title, addition.key);
  return true;
}

void start_afresh(BackboneWeights& weights, const Addition& addition) {
  weights.optional.emplace_back(addition.marker);
  weights.notes.push_back(fmt::format("The file has no {}, so they start afresh.", addition.title));
}

/// Our name for a tensor of transformers' ResNet.
std::optional<std::string> from_transformers_resnet(NameReader name) {
  name.take("resnet.");
  const auto layer = [&](const std::string& convolution, const std::string& norm) {
    const bool convolves = name.take("convolution.");
    name.take("normalization.");
    return fmt::format("{}.{}", convolves ? convolution : norm, name.rest());
  };
  if (name.take("embedder.embedder.")) return layer("conv1", "bn1");
  const auto stage = name.take_numbered("encoder.stages.");
  const auto index = name.take_numbered("layers.");
  if (!stage || !index) return std::nullopt;
  const std::string block = fmt::format("layer{}.{}.", *stage + 1, *index);
  if (name.take("shortcut.")) return block + layer("downsample.0", "downsample.1");
  const std::string number = std::to_string(name.take_numbered("layer.").value_or(-1) + 1);
  return block + layer("conv" + number, "bn" + number);
}

class ResNet final : public StagedBackbone {
 public:
  explicit ResNet(const config::Recipe& recipe);

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override;
  std::vector<std::string> classifier_names() const override { return {"fc", "classifier.1"}; }
  std::string variable_name(const std::string& given) const override;
  BackboneWeights map_weights(NamedTensors weights) const override;

  Index stages() const override { return std::ssize(design_.stages); }
  Index blocks(Index stage) const override { return design_.stages.at(stage); }
  Value stem(const Scope& convolution, const Scope& norm, Value images) const override;
  Value block(const Scope& scope, Value x, Index stage, Index index) const override;

 private:
  Index stride_of(Index stage) const;
  /// The blocks from this one to the last.
  Index depth_of(Index stage, Index index) const;
  /// How many of the stage's last blocks are followed by a non-local one.
  Index non_local_blocks(Index stage) const;
  /// Gives each half of an IBN layer its channels of a plain ResNet's batch norm.
  void split_norms(NamedTensors& tensors) const;

  /// With the recipe's changes.
  Design design_;
  Index last_stride_;
  std::vector<Index> deformable_;
  bool ibn_;
  bool squeeze_excite_;
  bool ceil_pool_;
  NormLayer norm_;
  bool identity_start_;
};

ResNet::ResNet(const config::Recipe& recipe)
    : design_(*std::ranges::find(designs(), recipe.text("model.backbone"), &Design::name)),
      last_stride_(recipe.integer("model.last_stride")),
      deformable_(recipe.integers("model.deformable")),
      ibn_(recipe.flag("model.ibn")),
      squeeze_excite_(recipe.flag("model.squeeze_excite")),
      ceil_pool_(recipe.text("model.stem_pool") == "ceil"),
      norm_(recipe),
      identity_start_(recipe.flag("model.identity_start") && !norm_.is_frozen()) {
  if (recipe.has("model.width")) design_.width = recipe.integer("model.width");
  if (recipe.has("model.blocks")) design_.stages = recipe.integers("model.blocks");
  if (!recipe.flag("model.non_local")) design_.non_local.clear();
  for (const Index stage : deformable_) {
    if (stage - 2 < std::ssize(design_.stages)) continue;
    throw BadInput("{}: model.deformable asks for stage {}, which {} does not have.",
                   recipe.origin("model.deformable"), stage, design_.name);
  }
}

Index ResNet::stride_of(Index stage) const {
  if (stage == 0) return 1;
  return stage == stages() - 1 ? last_stride_ : 2;
}

Index ResNet::depth_of(Index stage, Index index) const {
  return std::accumulate(design_.stages.begin() + stage, design_.stages.end(), -index);
}

Index ResNet::non_local_blocks(Index stage) const {
  const std::vector<Index>& counts = design_.non_local;
  return stage < std::ssize(counts) ? std::min(counts[stage], blocks(stage)) : 0;
}

Value ResNet::stem(const Scope& convolution, const Scope& norm, Value images) const {
  const Conv layer = design_.for_small_images ? Conv{design_.width, 3} : Conv{design_.width, 7, 2};
  const Index depth = depth_of(0, 0) + 1;
  const Value x =
      relu(norm.graph(), norm_(norm.below(depth), conv(convolution.below(depth), images, layer)));
  if (design_.for_small_images) return x;
  return max_pool(norm.graph(), x,
                  {.size = 3, .stride = 2, .padding = ceil_pool_ ? 0 : 1, .ceil = ceil_pool_});
}

Value ResNet::block(const Scope& scope, Value x, Index stage, Index index) const {
  const Scope own = scope.below(depth_of(stage, index));
  const bool last_stage = stage == stages() - 1;
  const Index width = design_.width << stage;
  const Index stride = index == 0 ? stride_of(stage) : 1;
  std::vector<Conv> layers{{width, 3, stride}, {width, 3}};
  if (design_.block == Block::bottleneck) layers = {{width, 1}, {width, 3, stride}, {4 * width, 1}};
  layers[1].deformable = std::ranges::count(deformable_, stage + 2) > 0;
  Value y = x;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::string number = std::to_string(i + 1);
    if (i > 0) y = relu(scope.graph(), y);
    y = conv(own / ("conv" + number), y, layers[i]);
    const Scope norm = own / ("bn" + number);
    if (i == 0 && ibn_ && !last_stage) {
      y = instance_and_batch_norm(norm, y, norm_);
    } else {
      y = identity_start_ && i == 2 ? norm_.silent(norm, y) : norm_(norm, y);
    }
  }
  if (squeeze_excite_) y = excite(own / "se" / "fc", y);
  if (stride != 1 || scope.channels(x) != scope.channels(y)) {
    const Scope shortcut = own / "downsample";
    x = norm_(shortcut / 1, conv(shortcut / 0, x, {scope.channels(y), 1, stride}));
  }
  return relu(scope.graph(), add(scope.graph(), y, x));
}

std::vector<FeatureMap> ResNet::build(const Scope& scope, Value images) const {
  std::vector<FeatureMap> maps;
  Value x = stem(scope / "conv1", scope / "bn1", images);
  Index stride = design_.for_small_images ? 1 : 4;
  for (Index stage = 0; stage < stages(); ++stage) {
    const std::string number = std::to_string(stage + 1);
    const Index plain = blocks(stage) - non_local_blocks(stage);
    for (Index i = 0; i < blocks(stage); ++i) {
      x = block(scope / ("layer" + number) / i, x, stage, i);
      if (i < plain) continue;
      x = non_local(scope.below(depth_of(stage, i)) / ("NL_" + number) / (i - plain), x, norm_);
    }
    stride *= stride_of(stage);
    maps.push_back({x, stride});
  }
  return maps;
}

std::string ResNet::variable_name(const std::string& given) const {
  if (const auto name = from_transformers_resnet(NameReader(given))) return *name;
  // Early versions of PyTorch kept statistics for instance norms that never used them.
  return given.starts_with("fc.") || name_holds(given, ".IN.running_") ? "" : given;
}

BackboneWeights ResNet::map_weights(NamedTensors weights) const {
  BackboneWeights mapped = Backbone::map_weights(std::move(weights));
  mapped.optional = {kOffsetsModule};
  if (lacks(mapped, kIbnLayers, ibn_)) {
    split_norms(mapped.tensors);
    mapped.notes.emplace_back(
        "These are a plain ResNet's weights, not IBN-Net's: each instance norm starts with the "
        "scale and shift of the batch norm that it replaces. Published IBN figures do not apply.");
  }
  if (lacks(mapped, kGates, squeeze_excite_)) start_afresh(mapped, kGates);
  if (lacks(mapped, kNonLocalBlocks, !design_.non_local.empty())) {
    start_afresh(mapped, kNonLocalBlocks);
  }
  norm_.fit(mapped);
  return mapped;
}

void ResNet::split_norms(NamedTensors& tensors) const {
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    NameReader reader(name);
    const bool split = reader.take_numbered("layer").value_or(stages()) < stages() &&
                       reader.take_numbered("") && reader.take("bn1.") && tensor.shape.size() == 1;
    if (!split) {
      tensors[name] = std::move(tensor);
      continue;
    }
    const std::string field = reader.rest();
    const std::string norm = name.substr(0, name.size() - field.size());
    const Index half = tensor.shape[0] / 2;
    tensors[fmt::format("{}BN.{}", norm, field)] = channels_of(tensor, {half, tensor.shape[0]});
    if (field.starts_with("running_")) continue;
    tensors[fmt::format("{}IN.{}", norm, field)] = channels_of(tensor, {0, half});
  }
}

std::vector<config::Key> resnet_keys() {
  using config::flag;
  std::vector<config::Key> keys = residual_keys();
  keys.insert(
      keys.end(),
      {blocks_key(),
       flag("model.ibn", "false",
            "IBN-a: instance norm on half the channels, in all stages but the last."),
       flag("model.squeeze_excite", "false", "A squeeze-excite gate in every block."),
       flag("model.non_local", "false", "fast-reid's non-local blocks, in the two middle stages."),
       config::text(
           "model.stem_pool", "padded",
           "The stem's max pool: padded as in torchvision, or ceil as in current fast-reid.")
           .one_of({"padded", "ceil"})
           .binds_weights(config::Binding::strict)});
  std::ranges::move(norm_keys(), std::back_inserter(keys));
  return keys;
}

std::vector<config::Dependence> resnet_dependences(const config::Conditions& when) {
  std::vector<std::string> of_bottlenecks;
  for (const Design& design : designs()) {
    if (design.block == Block::bottleneck) of_bottlenecks.push_back(design.name);
  }
  return {{{"model.non_local", "model.identity_start"}, when.is("model.backbone", of_bottlenecks)},
          norm_dependence(when),
          identity_start_dependence(when)};
}

}  // namespace

BackboneKind resnet_kind() {
  BackboneKind kind{
      .keys = resnet_keys(),
      .make = [](const config::Recipe& recipe) { return std::make_unique<ResNet>(recipe); },
      .dependences = resnet_dependences};
  for (const Design& design : designs()) kind.names.push_back(design.name);
  return kind;
}

}  // namespace lockstep::nn
