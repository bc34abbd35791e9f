#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>

#include "lockstep/graph/ops.hpp"
#include "lockstep/graph/passes.hpp"
#include "lockstep/graph/plan.hpp"

#include "support/cuda.hpp"

/// Runs small graphs, for tests of ops and of the promise.
namespace lockstep::testing {

/// Builds a forward pass and gives its loss.
using Model = std::function<graph::Value(graph::Graph&)>;

struct NamedModel {
  std::string name;
  Model model;

  friend std::ostream& operator<<(std::ostream& out, const NamedModel& m) { return out << m.name; }
};

struct Conditions {
  Index batch = 6;
  /// 0 for `lanes: ranks`.
  Index lanes = 3;
  int ranks = 1;
  int threads = 1;
  DType dtype = DType::f32;
  Executor executor = Executor::cpu;
  bool fused = true;
  int steps = 1;
  /// Appends what follows the loss; by default the backward pass alone.
  std::function<graph::Gradients(graph::Graph&, graph::Value loss)> backward;
};

/// A model on one rank. Its inputs are seeded noise: labels below 3, in pairs of neighbours.
class Bench {
 public:
  Bench(const Model& model, const Conditions& conditions, int rank = 0,
        comm::Transport* transport = nullptr);

  /// One step; gives its loss.
  float step();
  /// The state, each output as "output/<name>" and each gradient as "gradient/<parameter>".
  NamedTensors results();
  /// Takes a step to find them.
  std::vector<std::string> launch_names();
  graph::State& state() { return *state_; }
  graph::Plan& plan() { return *plan_; }

 private:
  std::unique_ptr<device::Device> device_;
  graph::Variables variables_;
  graph::Arena arena_;
  graph::Gradients gradients_;
  std::vector<std::string> outputs_;
  std::unique_ptr<graph::State> state_;
  std::unique_ptr<graph::Plan> plan_;
};

/// Bench::results after the steps, on ranks that are threads. All ranks must agree.
NamedTensors run_model(const Model& model, const Conditions& conditions);

graph::Value scalar(graph::Graph& graph, float value);
graph::Value parameter(graph::Graph& graph, const std::string& name, Shape shape,
                       double deviation = 1);
/// Samples of this shape, in the activation type, that are a parameter: so an op's gradient with
/// respect to its input can be checked too.
graph::Value trainable_samples(graph::Graph& graph, const std::string& name, Shape shape);
/// A loss to which every element of the sample value `x` matters differently.
graph::Value loss_of(graph::Graph& graph, graph::Value x);

/// The first tensor whose bits differ, or empty.
std::string first_difference(const NamedTensors& a, const NamedTensors& b);
/// The largest over all tensors of |a - b| / |b|, in the Euclidean norm.
double largest_relative_error(const NamedTensors& a, const NamedTensors& b);

/// What every op is put through.
void expect_gradients_match_finite_differences(const Model& model);
void expect_same_bits_on_any_ranks(const Model& model, Executor executor = Executor::cpu);
void expect_gpu_like_cpu(const Model& model);

}  // namespace lockstep::testing
