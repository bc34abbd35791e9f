#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/unused.hpp"
#include "lockstep/nn/teacher.hpp"

namespace lockstep::nn {
namespace {

struct TowardsPupil {
  const float* started;
  float share;
  const float* own;
  float* mean;

  LOCKSTEP_HD void operator()(Index i) const {
    mean[i] = *started == 0 ? own[i] : fmaf(share, own[i] - mean[i], mean[i]);
  }
};

struct MarkStarted {
  float* started;

  LOCKSTEP_HD void operator()(Index /*only*/) const { *started = 1; }
};

/// Its inputs are whether it has run before, and then each variable with its copy.
class MeanTeacher final : public graph::Op {
 public:
  explicit MeanTeacher(float share) : share_(share) {}

  std::string_view name() const override { return "mean_teacher"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand started = lower[node.inputs[0]];
    for (std::size_t i = 1; i < node.inputs.size(); i += 2) {
      const graph::Operand own = lower[node.inputs[i]];
      const graph::Operand mean = lower[node.inputs[i + 1]];
      lower.launch("mean_teacher", [=, share = share_](graph::Binder& on) {
        device::for_each(on.queue(), own.size(),
                         TowardsPupil{on.read<float>(started), share, on.read<float>(own),
                                      on.update<float>(mean)});
      });
    }
    lower.launch("mean_teacher.started", [=](graph::Binder& on) {
      device::for_each(on.queue(), 1, MarkStarted{on.write<float>(started)});
    });
  }

 private:
  float share_;
};

}  // namespace

void update_mean_teacher(graph::Graph& graph, double momentum) {
  const std::string module(kMeanTeacherModule);
  std::vector inputs{graph.variable({module + "started", {1}, graph::Role::optimizer})};
  for (const graph::Variable& own : std::vector(graph.variables().all())) {
    if (own.role == graph::Role::optimizer || is_unused(own)) continue;
    inputs.push_back(graph.variable(own));
    inputs.push_back(graph.variable({.name = module + own.name,
                                     .shape = own.shape,
                                     .role = graph::Role::optimizer,
                                     .layout = own.layout}));
  }
  graph.add(std::make_shared<MeanTeacher>(static_cast<float>(1 - momentum)), inputs, {});
}

}  // namespace lockstep::nn
