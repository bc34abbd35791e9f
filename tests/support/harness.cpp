#include "support/harness.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <gtest/gtest.h>

#include "lockstep/base/random.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "support/launch_by_launch.hpp"
#include "support/thread_ranks.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Placement;
using graph::Value;

constexpr Index kClasses = 3;

/// The same elements in another shape; of a replicated input, this rank's samples.
struct Reshape final : graph::Op {
  std::string_view name() const override { return "reshape"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    graph::Operand from = lower[node.inputs[0]];
    const graph::Operand to = lower[node.outputs[0]];
    if (from.size() != to.size()) from = from.slice(lower.lanes().local_samples());
    lower.launch("reshape", [=](graph::Binder& on) {
      device::copy_bytes(on.queue(), on.read(from), on.write(to), to.bytes());
    });
  }

  void derive(graph::Backward& backward) const override {
    const graph::Type type = backward.graph.type(backward.node.inputs[0]);
    backward.of_input[0] = type.placement == Placement::replicated
                               ? gather(backward.graph, backward.gradient)
                               : emit(backward.graph, Reshape{}, {backward.gradient}, type);
  }
};

std::unique_ptr<device::Device> open_device(const Conditions& conditions) {
  if (conditions.executor == Executor::cuda) return device::open_cuda(0);
  return device::open_cpu({.threads = conditions.threads});
}

Tensor noise(const std::string& name, graph::Type type, Range samples) {
  if (type.placement != Placement::sample) samples = {0, 1};
  if (type.placement == Placement::sample) type.shape[0] = samples.size();
  std::vector<float> values;
  for (Index sample = samples.begin; sample < samples.end; ++sample) {
    Random random(1, 0, sample, name);
    for (Index i = 0; i < element_count(type.shape) / samples.size(); ++i) {
      auto value = static_cast<float>(random.normal());
      if (type.dtype == DType::i32) value = static_cast<float>((sample / 2 + i) % kClasses);
      if (type.dtype == DType::u8) value = static_cast<float>(random.below(256));
      values.push_back(value);
    }
  }
  return Tensor::from_floats(type.shape, values, type.dtype);
}

void expect_gradient_between_slopes(Bench& bench, const std::string& path, Tensor value,
                                    const Tensor& gradient, float loss) {
  // A share of the tensor's largest gradient.
  constexpr float kBound = 2e-3F;
  const std::vector<float> analytic = gradient.to_floats();
  const auto largest = std::ranges::max_element(analytic, {}, [](float g) { return std::abs(g); });
  const float slack = kBound * std::abs(*largest);
  // Just so long that the loss's rounding, of a few places, stays within the bound.
  const float step = 0x1p-21F * std::max(1.0F, loss) / slack;
  ASSERT_LT(step, 0.1F) << path << " barely matters to the loss, so it cannot be checked";
  std::vector<Index> elements = Random(1, 0, 0, path).permutation(std::ssize(analytic));
  elements.resize(std::min<std::size_t>(elements.size(), 32));
  // A sparse gradient's other elements may all be zero.
  elements.push_back(largest - analytic.begin());
  for (const Index i : elements) {
    const auto slope = [&](float towards) {
      Tensor moved = value;
      moved.as<float>()[i] += towards;
      bench.state().write({{path, moved}});
      return (bench.step() - loss) / (moved.as<float>()[i] - value.as<float>()[i]);
    };
    const float right = slope(step);
    const float left = slope(-step);
    // If one side crosses the kink of a ReLU or a maximum, the other is still right, once it is
    // extrapolated to a step of zero, which takes out its curvature.
    const auto [low, high] =
        std::minmax({right, left, 2 * slope(step / 2) - right, 2 * slope(-step / 2) - left});
    EXPECT_NEAR(analytic[i], std::clamp(analytic[i], low, high), slack)
        << path << ", element " << i << ", whose slopes are " << low << " and " << high;
  }
  bench.state().write({{path, std::move(value)}});
}

}  // namespace

Bench::Bench(const Model& model, const Conditions& conditions, int rank, comm::Transport* transport)
    : device_(open_device(conditions)), variables_(conditions.dtype), arena_(*device_) {
  const comm::Lanes lanes =
      conditions.lanes == 0
          ? comm::Lanes::one_per_rank(conditions.batch, conditions.ranks, rank)
          : comm::Lanes(conditions.batch, conditions.lanes, conditions.ranks, rank);
  Graph graph(variables_, lanes, graph::Phase::training);
  const Value loss = model(graph);
  graph.output("loss", loss);
  if (conditions.fused) fuse(graph);
  gradients_ = conditions.backward ? conditions.backward(graph, loss)
                                   : differentiate(graph, loss, scalar(graph, 1));
  for (const auto& [name, value] : graph.outputs()) outputs_.push_back(name);
  state_ = std::make_unique<graph::State>(*device_, variables_, 1);
  plan_ = std::make_unique<graph::Plan>(graph, *state_, arena_, transport);
  for (const auto& [name, value] : graph.inputs()) {
    plan_->set(name, noise(name, graph.type(value), lanes.local_samples()));
  }
}

float Bench::step() {
  plan_->run();
  return plan_->get("loss").as<float>()[0];
}

std::vector<std::string> Bench::launch_names() {
  std::vector<std::string> names;
  for (const graph::TimedLaunch& launch : plan_->run_timed()) names.push_back(launch.name);
  return names;
}

NamedTensors Bench::results() {
  NamedTensors results = state_->read();
  for (const std::string& name : outputs_) results["output/" + name] = plan_->get(name);
  for (const graph::Variable& variable : variables_.all()) {
    if (!variable.is_parameter()) continue;
    results["gradient/" + variable.name] = state_->read(gradients_.bank, variable);
  }
  return results;
}

NamedTensors run_model(const Model& model, const Conditions& conditions) {
  std::vector<NamedTensors> results(conditions.ranks);
  on_thread_ranks(conditions.ranks, [&](int rank, comm::Transport& transport) {
    Bench bench(model, conditions, rank, &transport);
    for (int step = 0; step < conditions.steps; ++step) bench.step();
    results[rank] = bench.results();
  });
  for (const NamedTensors& other : results) {
    EXPECT_EQ(first_difference(other, results[0]), "") << "ranks of one job disagree";
  }
  return results[0];
}

Value scalar(Graph& graph, float value) {
  return graph.constant(Tensor::from_floats({}, std::array{value}));
}

Value parameter(Graph& graph, const std::string& name, Shape shape, double deviation) {
  return graph.variable(
      {name, std::move(shape), graph::Role::weight, graph::Init::normal(deviation)});
}

Value trainable_samples(Graph& graph, const std::string& name, Shape shape) {
  shape.insert(shape.begin(), graph.batch());
  const Value samples =
      emit(graph, Reshape{}, {parameter(graph, name, shape)}, {DType::f32, shape});
  return cast(graph, samples, graph.variables().activation_dtype());
}

Value loss_of(Graph& graph, Value x) {
  const Index width = element_count(graph.type(x).shape) / graph.batch();
  const Value flat =
      emit(graph, Reshape{}, {cast(graph, x, DType::f32)}, {DType::f32, {graph.batch(), width}});
  const Value mixture = graph.variable({"mixture",
                                        {kClasses, width},
                                        graph::Role::buffer,
                                        graph::Init::normal(1 / std::sqrt(width))});
  const Value labels = graph.input("labels", {DType::i32, {graph.batch()}});
  return mean(graph, cross_entropy(graph, linear(graph, flat, mixture), labels));
}

std::string first_difference(const NamedTensors& a, const NamedTensors& b) {
  for (const auto& [name, tensor] : a) {
    if (!b.contains(name) || b.at(name) != tensor) return name;
  }
  return a.size() == b.size() ? "" : "the number of tensors";
}

double largest_relative_error(const NamedTensors& a, const NamedTensors& b) {
  double largest = 0;
  for (const auto& [name, tensor] : b) {
    const std::vector<float> expected = tensor.to_floats();
    const std::vector<float> actual = a.at(name).to_floats();
    double errors = 0;
    double squares = 1e-12;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      errors += std::pow(actual.at(i) - expected[i], 2);
      squares += std::pow(expected[i], 2);
    }
    if (!std::isfinite(errors)) return INFINITY;
    largest = std::max(largest, std::sqrt(errors / squares));
  }
  return largest;
}

void expect_gradients_match_finite_differences(const Model& model) {
  constexpr std::string_view kPrefix = "gradient/";
  Bench bench(model, {});
  const float loss = bench.step();
  const NamedTensors results = bench.results();
  for (const auto& [name, gradient] : results) {
    if (!name.starts_with(kPrefix)) continue;
    const std::string path = "model/" + name.substr(kPrefix.size());
    expect_gradient_between_slopes(bench, path, results.at(path), gradient, loss);
  }
}

void expect_same_bits_on_any_ranks(const Model& model, Executor executor) {
  const bool cpu = executor == Executor::cpu;
  Conditions conditions{.batch = 14, .lanes = 7, .executor = executor, .steps = 2};
  conditions.dtype = open_device(conditions)->info().native_dtype;
  const NamedTensors alone = run_model(model, conditions);
  ASSERT_EQ(largest_relative_error(alone, alone), 0) << "a result is not finite";
  // Four ranks hold two lanes or one, as subtrees of each kind.
  for (const int ranks : cpu ? std::vector{1, 2, 3, 7} : std::vector{4}) {
    conditions.ranks = ranks;
    conditions.threads = ranks == 1 ? 3 : 1;
    EXPECT_EQ(first_difference(run_model(model, conditions), alone), "") << ranks << " ranks";
  }
}

void expect_gpu_like_cpu(const Model& model) {
  // Three steps: the first is launched from the host, the second captured and the third replayed.
  EXPECT_LT(largest_relative_error(run_model(model, {.executor = Executor::cuda, .steps = 3}),
                                   run_model(model, {.steps = 3})),
            1e-4);
  const std::vector<DType> offered = device::open_cuda(0)->info().dtypes;
  for (const DType dtype : offered) {
    graph::Variables variables(dtype);
    Graph graph(variables, {6, 3}, graph::Phase::training);
    const Value loss = model(graph);
    graph.output("loss", loss);
    fuse(graph);
    differentiate(graph, loss, scalar(graph, 1));
    NamedTensors inputs;
    for (const auto& [name, value] : graph.inputs()) {
      inputs[name] = noise(name, graph.type(value), {0, 6});
    }
    expect_each_launch_like_the_cpus(graph, inputs);
  }
}

}  // namespace lockstep::testing
