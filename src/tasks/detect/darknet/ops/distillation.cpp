#include "tasks/detect/darknet/ops/distillation.hpp"

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/device/kernels/sum_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::tasks::darknet {
namespace {

using graph::Binder;
using graph::Operand;

/// A slot is x, y, width, height, objectness and the classes.
constexpr Index kWidth = 2;
constexpr Index kHeight = 3;
constexpr Index kObjectnessChannel = 4;

struct Difference {
  float loss;
  float slope;
};

template <class T>
struct Pupil {
  const T* logits;
  const T* teacher;
  Index slot_length;

  LOCKSTEP_HD Difference at(Index i) const {
    const Index channel = i % slot_length;
    const float own = to_float(logits[i]);
    const float taught = to_float(teacher[i]);
    const float weight = channel == kObjectnessChannel
                             ? 1.0F
                             : device::sigmoid(to_float(teacher[i - channel + kObjectnessChannel]));
    if (channel == kWidth || channel == kHeight) {
      return {weight * (own - taught) * (own - taught) / 2, weight * (own - taught)};
    }
    const float target = device::sigmoid(taught);
    return {weight * (device::softplus(own) - device::softplus(taught) - target * (own - taught)),
            weight * (device::sigmoid(own) - target)};
  }
};

/// One row of a map at a time, so that a GPU has many sums to form.
template <class T>
struct SumMapRow : device::RowSum {
  Pupil<T> pupil;
  Index length;
  float* sums;

  LOCKSTEP_HD float term(Index row, Index i) const { return pupil.at(row * length + i).loss; }
  LOCKSTEP_HD void finish(Index row, float total) const { sums[row] = total; }
};

template <class T>
struct Slopes {
  Pupil<T> pupil;
  Index sample_length;
  const float* dsums;
  T* dlogits;

  LOCKSTEP_HD void operator()(Index i) const {
    dlogits[i] = from_float<T>(dsums[i / sample_length] * pupil.at(i).slope);
  }
};

/// Inputs: logits, the teacher's and, for the derivative, the gradient of the sums.
class Distillation final : public graph::Op {
 public:
  explicit Distillation(Index slot_length) : slot_length_(slot_length) {}

  std::string_view name() const override { return "imitation"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand logits = lower[node.inputs[0]];
    const Operand teacher = lower[node.inputs[1]];
    const Operand dsums = lower[node.inputs[2]];
    const Operand out = lower[node.outputs[0]];
    const Index samples = logits.shape[0];
    const Index height = logits.shape[1];
    const Index length = logits.size() / samples / height;
    const Operand rows = dsums ? Operand{} : lower.temporary(DType::f32, {samples, height});
    lower.launch("imitation", logits.dtype, [=, slot = slot_length_]<class T>(T, Binder& on) {
      const Pupil<T> pupil{on.read<T>(logits), on.read<T>(teacher), slot};
      if (dsums) {
        return device::for_each(
            on.queue(), logits.size(),
            Slopes<T>{pupil, height * length, on.read<float>(dsums), on.write<T>(out)});
      }
      auto* row_sums = on.write<float>(rows);
      device::reduce_rows(on.queue(), rows.size(), length,
                          SumMapRow<T>{{}, pupil, length, row_sums});
      device::sum_rows(on.queue(), samples, height, row_sums, on.write<float>(out));
    });
  }

  void derive(graph::Backward& backward) const override {
    const std::vector<graph::Value>& inputs = backward.node.inputs;
    backward.of_input[0] = emit(backward.graph, *this, {inputs[0], inputs[1], backward.gradient},
                                backward.graph.type(inputs[0]));
  }

 private:
  Index slot_length_;
};

}  // namespace

graph::Value distillation_loss(graph::Graph& graph, graph::Value logits, graph::Value teacher,
                               Index classes) {
  const graph::Type type = graph.type(logits);
  const Index slot_length = kObjectnessChannel + 1 + classes;
  graph::require(
      type == graph.type(teacher) && type.shape.size() == 4 && type.shape[3] % slot_length == 0,
      graph, "imitation_loss", "two heads of one shape", {logits, teacher});
  return emit(graph, Distillation(slot_length), {logits, stop_gradient(graph, teacher), {}},
              {DType::f32, {graph.batch()}});
}

}  // namespace lockstep::tasks::darknet
