#include "nn/ops/group_norm.hpp"

#include <cmath>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::nn {
namespace {

using device::Array;
using device::generate;
using device::load;
using device::Pack;
using graph::Binder;
using graph::Operand;

constexpr float kEpsilon = 1e-5F;

/// One matrix for each image, its pixels down and its channels across.
device::ColumnExtent images_of(const Operand& x) {
  return {x.shape[0], x.rows() / x.shape[0], x.columns()};
}

LOCKSTEP_HD float inverse_deviation(float variance) {
  return 1 / sqrtf(variance + kEpsilon);
}

/// Gives each entry of a table of [image, channel] the mean of its group's.
struct GroupMeans {
  /// May be `means`.
  const float* entries;
  /// For each channel, or null.
  const float* factors;
  Index channels;
  Index size;
  /// Whether the entries are variances, and their mean is to become an inverse deviation.
  bool inverts;
  float* means;

  LOCKSTEP_HD void operator()(Index group) const {
    const Index first = group * size;
    float sum = 0;
    for (Index i = first; i < first + size; ++i) {
      sum += factors == nullptr ? entries[i] : entries[i] * factors[i % channels];
    }
    const float mean = sum / static_cast<float>(size);
    const float result = inverts ? inverse_deviation(mean) : mean;
    for (Index i = first; i < first + size; ++i) means[i] = result;
  }
};

/// From deviations, in a second pass: E[x^2] - E[x]^2 would cancel.
template <class T>
struct InverseDeviations {
  static constexpr int kSums = 1;
  const T* x;
  const float* means;
  device::ColumnExtent extent;
  /// Leaves variances, for GroupMeans to finish.
  bool grouped;
  float* inverses;

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, 1> terms(Index image, Index row, Index c) const {
    const auto value = load<W>(x + row * extent.columns + c);
    const auto mean = load<W>(means + image * extent.columns + c);
    return {{generate<W>([&](int k) { return (value[k] - mean[k]) * (value[k] - mean[k]); })}};
  }
  LOCKSTEP_HD void finish(Index image, Index c, const Pack<1>& squares) const {
    const float variance = squares[0] / static_cast<float>(extent.rows);
    inverses[image * extent.columns + c] = grouped ? variance : inverse_deviation(variance);
  }
};

/// The input, less its image's mean and over its deviation.
template <class T>
struct Standardised {
  const T* x;
  const float* means;
  const float* inverses;
  unsigned pixels;
  Index channels;

  /// The place of the row's image in a table of [image, channel].
  LOCKSTEP_HD Index entry(Index row, Index c) const {
    return static_cast<unsigned>(row) / pixels * channels + c;
  }

  template <int W>
  LOCKSTEP_HD Pack<W> at(Index row, Index c) const {
    const auto value = load<W>(x + row * channels + c);
    const auto mean = load<W>(means + entry(row, c));
    const auto inverse = load<W>(inverses + entry(row, c));
    return generate<W>([&](int k) { return (value[k] - mean[k]) * inverse[k]; });
  }
};

struct Input {
  Operand x;
  Operand means;
  Operand inverses;

  template <class T>
  Standardised<T> bind(Binder& on) const {
    return {on.read<T>(x), on.read<float>(means), on.read<float>(inverses),
            static_cast<unsigned>(images_of(x).rows), x.columns()};
  }
};

template <class T>
struct ScaleAndShift {
  Standardised<T> input;
  const float* scales;
  const float* shifts;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const auto value = input.template at<W>(row, c);
    const auto scale = load<W>(scales + c);
    const auto shift = load<W>(shifts + c);
    device::store(y + row * input.channels + c,
                  generate<W>([&](int k) { return fmaf(value[k], scale[k], shift[k]); }));
  }
};

/// Each image's share of the gradients of scale and shift.
template <class T>
struct ImageSums {
  static constexpr int kSums = 2;
  Standardised<T> input;
  const T* dy;
  float* dscales;
  float* dshifts;

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, 2> terms(Index /*image*/, Index row, Index c) const {
    const auto value = input.template at<W>(row, c);
    const auto gradient = load<W>(dy + row * input.channels + c);
    return {{generate<W>([&](int k) { return gradient[k] * value[k]; }), gradient}};
  }
  LOCKSTEP_HD void finish(Index image, Index c, const Pack<2>& sums) const {
    dscales[image * input.channels + c] = sums[0];
    dshifts[image * input.channels + c] = sums[1];
  }
};

template <class T>
struct InputGradient {
  Standardised<T> input;
  const T* dy;
  const float* scales;
  const float* dscales;
  const float* dshifts;
  /// Whether those two are means over each group, with the scales in them.
  bool grouped;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index entry = input.entry(row, c);
    const auto value = input.template at<W>(row, c);
    const auto gradient = load<W>(dy + row * input.channels + c);
    const auto scale = load<W>(scales + c);
    const auto inverse = load<W>(input.inverses + entry);
    const auto dscale = load<W>(dscales + entry);
    const auto dshift = load<W>(dshifts + entry);
    const float share = 1 / static_cast<float>(input.pixels);
    device::store(dx + row * input.channels + c, generate<W>([&](int k) {
                    const float through_statistics = fmaf(value[k], dscale[k], dshift[k]) * share;
                    return grouped ? inverse[k] * (scale[k] * gradient[k] - through_statistics)
                                   : scale[k] * inverse[k] * (gradient[k] - through_statistics);
                  }));
  }
};

void add_within_lanes(graph::Lowering& lower, const Operand& per_image, const Operand& per_lane) {
  const device::ColumnExtent extent = lane_extent(lower, per_image);
  lower.launch(
      "group_norm.lane_sums",
      [=](Binder& on) {
        sum_columns(on, extent,
                    graph::ScaledColumnSums<float>{on.read<float>(per_image), extent.columns, 1,
                                                   on.write<float>(per_lane)});
      },
      device::Stream::side);
}

/// In place. `size` is a group's channels.
void pool_statistics(graph::Lowering& lower, const Operand& table, Index size, bool inverts) {
  if (size == 1) return;
  lower.launch("group_norm.pool", [=](Binder& on) {
    auto* entries = on.update<float>(table);
    device::for_each(on.queue(), table.size() / size,
                     GroupMeans{entries, nullptr, table.columns(), size, inverts, entries});
  });
}

Operand pool_gradients(graph::Lowering& lower, const Operand& table, const Operand& scales,
                       Index size) {
  if (size == 1) return table;
  const Operand means = lower.temporary(DType::f32, table.shape);
  lower.launch("group_norm.pool", [=](Binder& on) {
    device::for_each(on.queue(), table.size() / size,
                     GroupMeans{on.read<float>(table), on.read<float>(scales), table.columns(),
                                size, false, on.write<float>(means)});
  });
  return means;
}

class GroupNormGradient final : public graph::Op {
 public:
  explicit GroupNormGradient(Index size) : size_(size) {}

  std::string_view name() const override { return "group_norm.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand scales = lower[node.inputs[1]];
    const Input input{lower[node.inputs[2]], lower[node.inputs[3]], lower[node.inputs[4]]};
    const Operand dx = lower[node.outputs[0]];
    const Operand dscales = lower.temporary(DType::f32, input.means.shape);
    const Operand dshifts = lower.temporary(DType::f32, input.means.shape);
    lower.launch("group_norm.sums", dy.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, images_of(dy),
                  ImageSums<T>{input.bind<T>(on), on.read<T>(dy), on.write<float>(dscales),
                               on.write<float>(dshifts)});
    });
    const Operand of_scales = pool_gradients(lower, dscales, scales, size_);
    const Operand of_shifts = pool_gradients(lower, dshifts, scales, size_);
    const bool grouped = size_ > 1;
    lower.launch(std::string(name()), dy.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), dy.rows(), dy.columns(),
                  InputGradient<T>{input.bind<T>(on), on.read<T>(dy), on.read<float>(scales),
                                   on.read<float>(of_scales), on.read<float>(of_shifts), grouped,
                                   on.write<T>(dx)});
    });
    add_within_lanes(lower, dscales, lower[node.outputs[1]]);
    add_within_lanes(lower, dshifts, lower[node.outputs[2]]);
  }

 private:
  Index size_;
};

class GroupNorm final : public graph::Op {
 public:
  /// Of groups of `size` channels.
  explicit GroupNorm(Index size) : size_(size) {}

  std::string_view name() const override { return "group_norm"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Input input{lower[node.inputs[0]], lower[node.outputs[1]], lower[node.outputs[2]]};
    const Operand scales = lower[node.inputs[1]];
    const Operand shifts = lower[node.inputs[2]];
    const Operand y = lower[node.outputs[0]];
    const device::ColumnExtent extent = images_of(y);
    lower.launch("group_norm.means", y.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  graph::ScaledColumnSums<T>{on.read<T>(input.x), extent.columns,
                                             1 / static_cast<float>(extent.rows),
                                             on.write<float>(input.means)});
    });
    pool_statistics(lower, input.means, size_, false);
    const bool grouped = size_ > 1;
    lower.launch("group_norm.deviations", y.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  InverseDeviations<T>{on.read<T>(input.x), on.read<float>(input.means), extent,
                                       grouped, on.write<float>(input.inverses)});
    });
    pool_statistics(lower, input.inverses, size_, true);
    lower.launch(std::string(name()), y.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), y.rows(), y.columns(),
                  ScaleAndShift<T>{input.bind<T>(on), on.read<float>(scales),
                                   on.read<float>(shifts), on.write<T>(y)});
    });
  }

  void to_onnx(graph::OnnxGraph& onnx, const graph::Node& node) const override {
    const graph::OnnxAttributes epsilon{{"epsilon", kEpsilon}};
    if (size_ == 1) return onnx.same_as(node, "InstanceNormalization", epsilon);
    // ONNX has an operator for this only in a later opset.
    const Index channels = onnx.graph().type(node.inputs[0]).shape.back();
    const Index groups = channels / size_;
    const auto filled = [&](float value) {
      return onnx.constant(Tensor::from_floats({groups}, std::vector(groups, value)));
    };
    const auto by_channel = [&](graph::Value vector) {
      return onnx.reshaped(onnx[vector], {channels, 1, 1});
    };
    const std::string x = onnx[node.inputs[0]];
    const std::string rows =
        onnx.add("InstanceNormalization",
                 {onnx.reshape(x, {0, groups, -1, 0}), filled(1), filled(0)}, epsilon);
    const std::string images = onnx.reshape(rows, {0, channels, -1, 0});
    const std::string scaled = onnx.add("Mul", {images, by_channel(node.inputs[1])});
    onnx.define(node.outputs[0], onnx.add("Add", {scaled, by_channel(node.inputs[2])}));
  }

  void derive(graph::Backward& backward) const override {
    const graph::Node& node = backward.node;
    const graph::Type type = backward.graph.type(node.inputs[0]);
    const graph::Type parts{DType::f32, {type.shape.back()}, graph::Placement::lane};
    backward.of_input = backward.graph.add(
        std::make_shared<GroupNormGradient>(size_),
        {backward.gradient, node.inputs[1], node.inputs[0], node.outputs[1], node.outputs[2]},
        {type, parts, parts});
  }

 private:
  Index size_;
};

}  // namespace

graph::Value group_norm(graph::Graph& graph, graph::Value x, graph::Value scale, graph::Value shift,
                        Index groups) {
  const graph::Type type = graph.type(x);
  require(type.placement == graph::Placement::sample && type.shape.size() == 4 &&
              graph.type(scale) ==
                  graph::Type{DType::f32, {type.shape[3]}, graph::Placement::replicated} &&
              graph.type(shift) == graph.type(scale) && groups > 0 && type.shape[3] % groups == 0,
          graph, "group_norm",
          "NHWC samples in equal groups, and a scale and shift for each channel",
          {x, scale, shift});
  const graph::Type statistic{DType::f32, {type.shape[0], type.shape[3]}};
  return graph.add(std::make_shared<GroupNorm>(type.shape[3] / groups), {x, scale, shift},
                   {type, statistic, statistic})[0];
}

}  // namespace lockstep::nn
