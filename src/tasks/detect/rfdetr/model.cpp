// Modules have the names of the authors' files, as far as their tensors have the same shapes.

#include "tasks/detect/rfdetr/model.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/graph/query_ops.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "tasks/detect/rfdetr/ops/boxes.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

using graph::Graph;
using graph::Init;
using graph::Role;
using graph::Value;
using nn::Scope;

constexpr float kDecoderEpsilon = 1e-5F;

/// Cells whose centres lie within a hundredth of the map's edge propose nothing.
Index idle_margin(Index cells) {
  return (cells / 50 + 1) / 2;
}

/// A linear layer, whose weight starts as Xavier's unless `weight_start` is set.
struct Layer {
  Index outputs = 0;
  std::optional<Init> weight_start;
  Init bias_start = Init::constant(0);

  graph::Branch branch(const Scope& scope, Value x) const {
    const Index inputs = scope.channels(x);
    const Init xavier = Init::uniform(std::sqrt(6 / static_cast<double>(inputs + outputs)));
    const Value weight =
        scope.variable("weight", {outputs, inputs}, Role::weight, weight_start.value_or(xavier));
    return {linear(scope.graph(), x, weight),
            scope.variable("bias", {outputs}, Role::bias, bias_start)};
  }

  Value operator()(const Scope& scope, Value x) const {
    const graph::Branch parts = branch(scope, x);
    return add_bias(scope.graph(), parts.value, parts.bias);
  }
};

/// Every class starts at a score of 0.01.
Value class_head(const Scope& scope, Value x, Index classes) {
  const Init weight = Init::uniform(1 / std::sqrt(static_cast<double>(scope.channels(x))));
  return Layer{classes, weight, Init::constant(-std::log(99))}(scope, x);
}

/// It starts by leaving the references as they are.
Value box_head(const Scope& scope, Value x, Value references) {
  Graph& graph = scope.graph();
  for (const Index i : {0, 1}) {
    x = relu(graph, nn::linear(scope / "layers" / i, x, scope.channels(x)));
  }
  const Value steps = Layer{4, Init::constant(0)}(scope / "layers" / 2, x);
  return moved_boxes(graph, references, cast(graph, steps, DType::f32));
}

/// Joins the backbone's maps into one, through a C2f block.
Value project(const Scope& scope, const std::vector<nn::FeatureMap>& maps, const Model& model) {
  constexpr Index kPairs = 3;
  constexpr float kLastEpsilon = 1e-6F;
  Graph& graph = scope.graph();
  const auto convolve = [&](const Scope& own, Value x, Index channels, Index kernel) {
    x = nn::conv(own / "conv", x,
                 {.channels = channels, .kernel = kernel, .init = nn::ConvInit::pytorch});
    return activate(graph, nn::layer_norm(own / "norm", x, model.projector_epsilon),
                    graph::Activation::swish);
  };
  const Index width = model.decoder.width;
  std::vector<Value> inputs(maps.size());
  std::ranges::transform(maps, inputs.begin(), &nn::FeatureMap::value);
  std::vector parts{convolve(scope / "cv1", concatenate(graph, inputs), width, 1)};
  Value x = slice_channels(graph, parts[0], {width / 2, width});
  for (Index pair = 0; pair < kPairs; ++pair) {
    for (const char* name : {"cv1", "cv2"})
      x = convolve(scope / "m" / pair / name, x, width / 2, 3);
    parts.push_back(x);
  }
  const Value joined = convolve(scope / "cv2", concatenate(graph, parts), width, 1);
  return nn::layer_norm(scope / "norm", joined, kLastEpsilon);
}

/// The cells that propose, [N, T, C], and a small box around each.
struct Cells {
  Value features;
  Value boxes;
};

Cells cells_of(Graph& graph, Value map) {
  constexpr float kSide = 0.05F;
  const Shape shape = graph.type(map).shape;
  const auto inner = [&](int axis) {
    return Range{idle_margin(shape[axis]), shape[axis] - idle_margin(shape[axis])};
  };
  const auto centre = [&](Index cell, int axis) {
    return (static_cast<float>(cell) + 0.5F) / static_cast<float>(shape[axis]);
  };
  std::vector<float> boxes;
  for (Index y = inner(1).begin; y < inner(1).end; ++y) {
    for (Index x = inner(2).begin; x < inner(2).end; ++x) {
      boxes.insert(boxes.end(), {centre(x, 2), centre(y, 1), kSide, kSide});
    }
  }
  const Index count = inner(1).size() * inner(2).size();
  map = slice(graph, slice(graph, map, 1, inner(1)), 2, inner(2));
  return {reshape(graph, map, {shape[0], count, shape[3]}),
          broadcast(graph, graph.constant(Tensor::from_floats({1, count, 4}, boxes)))};
}

/// One group's best cells. The heads see only those, since no other gets a gradient.
Predictions propose(const Scope& scope, Index group, const Cells& cells, const Model& model) {
  Graph& graph = scope.graph();
  const Value all = nn::layer_norm(
      scope / "enc_output_norm" / group,
      Layer{model.decoder.width}(scope / "enc_output" / group, cells.features), kDecoderEpsilon);
  const Value logits = class_head(scope / "enc_out_class_embed" / group, all, model.classes);
  const graph::Ranking best = top_tokens(graph, logits, model.decoder.queries);
  return {cast(graph, gather_tokens(graph, logits, best), DType::f32),
          box_head(scope / "enc_out_bbox_embed" / group, gather_tokens(graph, all, best),
                   gather_tokens(graph, cells.boxes, best))};
}

Predictions joined(Graph& graph, const std::vector<Predictions>& sets) {
  std::vector<Value> logits;
  std::vector<Value> boxes;
  for (const Predictions& set : sets) {
    logits.push_back(set.logits);
    boxes.push_back(set.boxes);
  }
  return {concatenate(graph, logits, 1), concatenate(graph, boxes, 1)};
}

/// Each head looks its own way, to the edge of a square, and each further point further.
Init spread_offsets(const DecoderSizes& sizes) {
  Init start;
  for (Index head = 0; head < sizes.sampling_heads; ++head) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(head) /
                         static_cast<double>(sizes.sampling_heads);
    const double reach = std::max(std::abs(std::cos(angle)), std::abs(std::sin(angle)));
    for (Index point = 1; point <= sizes.points; ++point) {
      for (const double part : {std::cos(angle), std::sin(angle)}) {
        start.pattern.push_back(static_cast<float>(static_cast<double>(point) * part / reach));
      }
    }
  }
  return start;
}

/// What all layers of the decoder share. Their sum of branches is fp32.
struct Decoder {
  DecoderSizes sizes;
  Index groups = 0;
  Value map;
  Value references;
  Value positions;

  Value layer(const Scope& scope, Value x) const {
    Graph& graph = scope.graph();
    const auto rounded = [&] { return cast(graph, x, graph.type(map).dtype); };
    const auto finish = [&](const char* norm, const Scope& last, Value input) {
      const Value sum = add_branch(graph, x, Layer{sizes.width}.branch(last, input));
      x = nn::layer_norm(scope / norm, sum, kDecoderEpsilon, DType::f32);
    };
    const Scope among = scope / "self_attn";
    const Scope across = scope / "cross_attn";
    finish("norm1", among / "out_proj", attend_to_group(among, rounded()));
    finish("norm2", across / "output_proj", attend_to_map(across, rounded()));
    finish("norm3", scope / "linear2",
           relu(graph, Layer{sizes.hidden}(scope / "linear1", rounded())));
    return x;
  }

  Value attend_to_group(const Scope& scope, Value x) const {
    Graph& graph = scope.graph();
    // Xavier's for the three as one matrix.
    const Init start = Init::uniform(std::sqrt(1.5 / static_cast<double>(sizes.width)));
    const Value both = Layer{2 * sizes.width, start}(scope / "qk", add(graph, x, positions));
    const Value values = Layer{sizes.width, start}(scope / "v", x);
    return attention_in_runs(graph, concatenate(graph, {both, values}), groups, sizes.heads);
  }

  Value attend_to_map(const Scope& scope, Value x) const {
    Graph& graph = scope.graph();
    const Index points = sizes.sampling_heads * sizes.points;
    const Value placed = add(graph, x, positions);
    const Init zero = Init::constant(0);
    const Value offsets =
        Layer{2 * points, zero, spread_offsets(sizes)}(scope / "sampling_offsets", placed);
    const Value logits = Layer{points, zero}(scope / "attention_weights", placed);
    const Shape shape = graph.type(map).shape;
    const Value cells = reshape(graph, map, {shape[0], shape[1] * shape[2], shape[3]});
    const Value values = reshape(graph, Layer{sizes.width}(scope / "value_proj", cells), shape);
    return deformable_attention(graph, values, {references, offsets, logits}, sizes.sampling_heads);
  }
};

}  // namespace

Index Model::proposing_cells(Index side) const {
  const Index cells = side / vit.patch;
  return (cells - 2 * idle_margin(cells)) * (cells - 2 * idle_margin(cells));
}

Predictions predict(Graph& graph, Value images, const Model& model) {
  const DecoderSizes& sizes = model.decoder;
  const Scope root(graph);
  const auto maps = nn::feature_maps(*model.backbone, root / kBackboneModule, images);
  Decoder decoder{sizes, graph.training() ? sizes.groups : 1,
                  project(root / "projector", maps, model)};

  // Evaluation too declares every group's variables, so that it takes the same files.
  const Cells cells = cells_of(graph, decoder.map);
  std::vector<Predictions> sets;
  sets.reserve(sizes.groups);
  for (Index group = 0; group < sizes.groups; ++group) {
    sets.push_back(propose(root / "transformer", group, cells, model));
  }
  sets.resize(decoder.groups);
  sets = {joined(graph, sets)};

  const auto learned = [&](const char* module, Index channels, const Init& start) {
    const Value all =
        (root / module)
            .variable("weight", {1, sizes.groups * sizes.queries, channels}, Role::token, start);
    return broadcast(graph, slice_rows(graph, all, {0, decoder.groups * sizes.queries}));
  };
  decoder.references = moved_boxes(graph, stop_gradient(graph, sets[0].boxes),
                                   learned("refpoint_embed", 4, Init::constant(0)));
  const Scope scope = root / "transformer" / "decoder";
  const Scope placing = scope / "ref_point_head" / "layers";
  const Value waves =
      box_waves(graph, decoder.references, sizes.width / 2, graph.type(decoder.map).dtype);
  decoder.positions =
      Layer{sizes.width}(placing / 1, relu(graph, Layer{sizes.width}(placing / 0, waves)));

  Value x = learned("query_feat", sizes.width, Init::normal(1));
  for (Index i = 0; i < sizes.layers; ++i) {
    x = decoder.layer(scope / "layers" / i, x);
    const Value result = nn::layer_norm(scope / "norm", x, kDecoderEpsilon);
    const Value logits = class_head(root / "class_embed", result, model.classes);
    sets.push_back({cast(graph, logits, DType::f32),
                    box_head(root / "bbox_embed", result, decoder.references)});
  }
  return graph.training() ? joined(graph, sets) : sets.back();
}

}  // namespace lockstep::tasks::detect::rfdetr
