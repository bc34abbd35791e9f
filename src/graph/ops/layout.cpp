#include <cstdint>
#include <cstring>

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/onnx/token_forms.hpp"

// Ops that only move elements.
namespace lockstep::graph {
namespace {

/// Equal runs of bytes, one in each row of two matrices.
struct Runs {
  const std::byte* from;
  Index from_pitch;
  std::byte* to;
  Index to_pitch;
  Index rows;
  Index bytes;

  /// Whether every run starts and ends at a multiple of `size`.
  bool aligned(Index size) const {
    const auto addresses =
        reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
    return (addresses | static_cast<std::uintptr_t>(from_pitch | to_pitch | bytes)) % size == 0;
  }
};

template <int Bytes>
struct CopyWords {
  using Word = device::detail::Stored<std::uint8_t, Bytes>;
  Runs runs;

  LOCKSTEP_HD void operator()(Index i) const {
    const auto words = static_cast<unsigned>(runs.bytes / Bytes);
    const Index row = static_cast<unsigned>(i) / words;
    const Index column = (i - row * words) * Bytes;
    *reinterpret_cast<Word*>(runs.to + row * runs.to_pitch + column) =
        *reinterpret_cast<const Word*>(runs.from + row * runs.from_pitch + column);
  }
};

template <int Bytes>
void copy_words(const device::Queue& queue, const Runs& runs) {
  if constexpr (Bytes > 1) {
    if (!runs.aligned(Bytes)) return copy_words<Bytes / 2>(queue, runs);
  }
  device::for_each(queue, runs.rows * runs.bytes / Bytes, CopyWords<Bytes>{runs});
}

void copy_runs(const device::Queue& queue, const Runs& runs) {
  if (queue.kind != device::Queue::Kind::cpu) return copy_words<16>(queue, runs);
  // nvcc does not see its use in the pragma.
  [[maybe_unused]] const bool large = runs.rows * runs.bytes > 4 * device::kParallelWork;
#pragma omp parallel for num_threads(queue.threads) if (large)
  for (Index row = 0; row < runs.rows; ++row) {
    std::memcpy(runs.to + row * runs.to_pitch, runs.from + row * runs.from_pitch, runs.bytes);
  }
}

/// A run of one dimension of a tensor.
struct Cut {
  std::size_t axis;
  Range range;
};

enum class Direction { into_part, into_whole };

/// Copies between `part` and its place in `whole`.
void copy_cut(Binder& on, const Operand& whole, const Cut& cut, const Operand& part,
              Direction direction) {
  const bool out = direction == Direction::into_part;
  const auto* from = on.read<std::byte>(out ? whole : part);
  auto* to = on.write<std::byte>(out ? part : whole);
  if (on.tracing()) return;
  auto step = static_cast<Index>(size_of(whole.dtype));
  for (std::size_t i = cut.axis + 1; i < whole.shape.size(); ++i) step *= whole.shape[i];
  const Index pitch = whole.shape[cut.axis] * step;
  const Index bytes = cut.range.size() * step;
  const Index rows = static_cast<Index>(part.bytes()) / bytes;
  const Index start = cut.range.begin * step;
  copy_runs(on.queue(), out ? Runs{from + start, pitch, to, bytes, rows, bytes}
                            : Runs{from, bytes, to + start, pitch, rows, bytes});
}

class SliceGradient final : public Op {
 public:
  explicit SliceGradient(const Cut& cut) : cut_(cut) {}

  std::string_view name() const override { return "slice.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand dx = lower[node.outputs[0]];
    lower.launch("slice.gradient", [=, cut = cut_](Binder& on) {
      device::fill_bytes(on.queue(), on.write(dx), std::byte{0}, dx.bytes());
      copy_cut(on, dx, cut, dy, Direction::into_whole);
    });
  }

 private:
  Cut cut_;
};

class Slice final : public Op {
 public:
  explicit Slice(const Cut& cut) : cut_(cut) {}

  std::string_view name() const override { return "slice"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("slice",
                 [=, cut = cut_](Binder& on) { copy_cut(on, x, cut, y, Direction::into_part); });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const Value x = node.inputs[0];
    onnx.define(node.outputs[0], onnx.slice(onnx[x], onnx_axis(onnx, x, cut_.axis), cut_.range));
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] = emit(backward.graph, SliceGradient(cut_), {backward.gradient},
                                backward.graph.type(backward.node.inputs[0]));
  }

 private:
  Cut cut_;
};

class Concatenate final : public Op {
 public:
  explicit Concatenate(std::size_t axis) : axis_(axis) {}

  std::string_view name() const override { return "concatenate"; }

  void lower(Lowering& lower, const Node& node) const override {
    std::vector<Operand> parts;
    parts.reserve(node.inputs.size());
    for (const Value input : node.inputs) parts.push_back(lower[input]);
    const Operand whole = lower[node.outputs[0]];
    lower.launch("concatenate", [=, axis = axis_](Binder& on) {
      Cut cut{axis, {}};
      for (const Operand& part : parts) {
        cut.range = {cut.range.end, cut.range.end + part.shape[axis]};
        copy_cut(on, whole, cut, part, Direction::into_whole);
      }
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    onnx.same_as(node, "Concat", {{"axis", onnx_axis(onnx, node.outputs[0], axis_)}});
  }

  void derive(Backward& backward) const override {
    Range run;
    for (std::size_t i = 0; i < backward.of_input.size(); ++i) {
      run = {run.end, run.end + backward.graph.type(backward.node.inputs[i]).shape[axis_]};
      backward.of_input[i] = slice(backward.graph, backward.gradient, axis_, run);
    }
  }

 private:
  std::size_t axis_;
};

/// From [outer, first, between, second, run] to [outer, second, between, first, run].
template <class Element>
struct ExchangedAxes {
  const Element* from;
  unsigned first;
  unsigned between;
  unsigned second;
  unsigned run;
  Element* to;

  LOCKSTEP_HD void operator()(Index i) const {
    unsigned rest = static_cast<unsigned>(i) / run;
    const Index along_first = rest % first;
    rest /= first;
    const Index middle = rest % between;
    rest /= between;
    const Index line = (Index{rest / second} * first + along_first) * between + middle;
    to[i] = from[(line * second + rest % second) * run + static_cast<unsigned>(i) % run];
  }
};

class Transpose final : public Op {
 public:
  /// `first` is the lower.
  Transpose(std::size_t first, std::size_t second) : first_(first), second_(second) {}

  std::string_view name() const override { return "transpose"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const auto count = [&](std::size_t begin, std::size_t end) {
      return static_cast<unsigned>(element_count({x.shape.data() + begin, x.shape.data() + end}));
    };
    const std::array sides{count(first_, first_ + 1), count(first_ + 1, second_),
                           count(second_, second_ + 1), count(second_ + 1, x.shape.size())};
    lower.launch("transpose", x.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(
          on.queue(), x.size(),
          ExchangedAxes<T>{on.read<T>(x), sides[0], sides[1], sides[2], sides[3], on.write<T>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    transpose_to_onnx(onnx, node, first_, second_);
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] = emit(backward.graph, *this, {backward.gradient},
                                backward.graph.type(backward.node.inputs[0]));
  }

 private:
  std::size_t first_;
  std::size_t second_;
};

class Copy final : public Op {
 public:
  explicit Copy(bool stops) : stops_(stops) {}

  std::string_view name() const override { return stops_ ? "stop_gradient" : "reshape"; }
  bool stops_gradient() const override { return stops_; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    if (lower.view(node.outputs[0], x)) return;
    const Operand y = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=](Binder& on) {
      device::copy_bytes(on.queue(), on.read(x), on.write(y), y.bytes());
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { reshape_to_onnx(onnx, node); }

  void derive(Backward& backward) const override {
    const Type original = backward.graph.type(backward.node.inputs[0]);
    backward.of_input[0] =
        reshape(backward.graph, backward.gradient, original.shape, original.layout);
  }

 private:
  bool stops_;
};

}  // namespace

Value concatenate(Graph& graph, const std::vector<Value>& parts, std::size_t axis) {
  require(!parts.empty() && graph.type(parts[0]).is_whole_along(axis), graph, "concatenate",
          "sample or replicated values that each rank has whole along that dimension", parts);
  if (parts.size() == 1) return parts[0];
  Type whole = graph.type(parts[0]);
  Index length = 0;
  for (const Value part : parts) {
    const Type type = graph.type(part);
    whole.shape[axis] = axis < type.shape.size() ? type.shape[axis] : 0;
    require(type == whole, graph, "concatenate", "types that differ in that dimension alone",
            parts);
    length += whole.shape[axis];
  }
  whole.shape[axis] = length;
  return emit(graph, Concatenate(axis), parts, whole);
}

Value concatenate(Graph& graph, const std::vector<Value>& parts) {
  return concatenate(graph, parts, parts.empty() ? 0 : graph.type(parts[0]).shape.size() - 1);
}

Value slice(Graph& graph, Value x, std::size_t axis, Range range) {
  Type type = graph.type(x);
  require(type.is_whole_along(axis) && range.begin >= 0 && range.size() > 0 &&
              range.end <= type.shape[axis],
          graph, "slice", fmt::format("a value that has {} to {}", range.begin, range.end), {x});
  if (range.size() == type.shape[axis]) return x;
  type.shape[axis] = range.size();
  return emit(graph, Slice({axis, range}), {x}, type);
}

Value slice_channels(Graph& graph, Value x, Range channels) {
  return slice(graph, x, graph.type(x).shape.size() - 1, channels);
}

Value slice_rows(Graph& graph, Value x, Range rows) {
  return slice(graph, x, 1, rows);
}

Value transpose(Graph& graph, Value x, std::size_t first, std::size_t second) {
  Type type = graph.type(x);
  require(first != second && type.is_whole_along(first) && type.is_whole_along(second), graph,
          "transpose", "two dimensions that each rank has whole", {x});
  std::swap(type.shape[first], type.shape[second]);
  type.layout = Layout::plain;
  return emit(graph, Transpose(std::min(first, second), std::max(first, second)), {x}, type);
}

Value reshape(Graph& graph, Value x, Shape shape, Layout layout) {
  const Type type = graph.type(x);
  if (shape == type.shape && (layout == type.layout || shape.size() != 4)) return x;
  require(type.placement != Placement::lane && element_count(shape) == element_count(type.shape),
          graph, "reshape", "a finished value with the elements of " + lockstep::to_string(shape),
          {x});
  return emit(graph, Copy(false), {x}, {type.dtype, std::move(shape), type.placement, layout});
}

Value stop_gradient(Graph& graph, Value x) {
  return emit(graph, Copy(true), {x}, graph.type(x));
}

}  // namespace lockstep::graph
