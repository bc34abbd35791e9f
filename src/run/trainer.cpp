#include "lockstep/run/trainer.hpp"

#include <array>
#include <optional>

#include "lockstep/run/fitting.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/pretrained.hpp"

namespace lockstep::run {

struct Trainer::Parts {
  const tasks::Task* task;
  comm::World* world;
  TrainerOptions options;
  graph::Arena arena;
  std::unique_ptr<graph::Variables> variables;
  ModelSize size;
  // Declared before the plans, which must go first: a CUDA graph holds on to its communicators.
  std::unique_ptr<comm::Transport> transport;
  std::unique_ptr<comm::Meter> meter;
  std::unique_ptr<graph::State> state;
  std::unique_ptr<graph::Plan> training;
  std::vector<std::string> terms;
  std::unique_ptr<graph::Plan> predictions;
  std::optional<nn::UnsentGradients> unsent;

  graph::Plan& training_plan() const {
    if (!training) throw Failure("this model was set up for evaluation only");
    return *training;
  }
};

Trainer::Trainer(const config::Recipe& recipe, const tasks::Task& task, comm::World& world,
                 device::Device& device, const comm::Lanes& lanes, const TrainerOptions& options)
    : parts_(std::make_unique<Parts>(Parts{&task, &world, options, graph::Arena(device)})) {
  Parts& parts = *parts_;
  const auto limit = [&] {
    return options.memory_limit.value_or(device.free_bytes(world.local_size()));
  };
  auto [variables, predictions, step, size] =
      fit_model({&recipe, &task, &device, options.precision,
                 options.evaluate_only ? std::nullopt : std::optional(lanes), limit});
  // No rank takes memory before the others have seen what is free.
  world.barrier();
  parts.variables = std::move(variables);
  parts.size = size;
  if (step) {
    parts.terms = step->terms;
    if (options.stand_in == nullptr) parts.transport = comm::connect(world, device);
    parts.meter = comm::meter(parts.transport ? *parts.transport : *options.stand_in, device,
                              lanes.rank(), lanes.ranks());
  }
  parts.state = std::make_unique<graph::State>(device, *parts.variables, options.seed);
  if (step) {
    parts.training = std::make_unique<graph::Plan>(std::move(step->graph), *parts.state,
                                                   parts.arena, parts.meter.get());
    parts.unsent.emplace(*parts.variables, *parts.state, device, lanes);
  }
  // Now, so that a job that cannot evaluate for lack of memory fails before it trains.
  parts.predictions =
      std::make_unique<graph::Plan>(std::move(predictions), *parts.state, parts.arena, nullptr);
  parts.arena.address();
}

Trainer::~Trainer() = default;

const ModelSize& Trainer::size() const {
  return parts_->size;
}

comm::ChannelUsage Trainer::usage() const {
  return parts_->meter ? parts_->meter->usage() : comm::ChannelUsage{};
}

void Trainer::set_batch(const NamedTensors& batch) {
  tasks::set_inputs(parts_->training_plan(), batch);
}

StepResult Trainer::step(double learning_rate) {
  graph::Plan& plan = parts_->training_plan();
  plan.set("learning_rate", Tensor::from_floats({}, std::array{static_cast<float>(learning_rate)}));
  plan.run();
  const auto scalar = [&](const std::string& output) { return plan.get(output).as<float>()[0]; };
  StepResult result{.loss = scalar("loss")};
  for (const std::string& term : parts_->terms) {
    result.terms.emplace_back(term, scalar("loss/" + term));
  }
  result.skipped = parts_->options.precision == DType::f16 && scalar("skipped") != 0;
  return result;
}

tasks::Metrics Trainer::evaluate() {
  Parts& parts = *parts_;
  tasks::Evaluator evaluator(*parts.world,
                             {parts.variables.get(), parts.state.get(), &parts.arena,
                              parts.predictions.get(), parts.task->chunk()},
                             parts.options.threads);
  return parts_->task->evaluate(evaluator);
}

NamedTensors Trainer::state() {
  return parts_->state->read();
}

NamedTensors Trainer::gather_state() {
  NamedTensors all = parts_->unsent ? parts_->unsent->gather(*parts_->transport) : NamedTensors{};
  if (parts_->world->is_root()) all.merge(state());
  return all;
}

void Trainer::restore(const NamedTensors& state) {
  const auto shapes = parts_->state->shapes();
  for (const auto& [path, shape] : shapes) {
    // Other optimiser state than the checkpoint's, after an accepted change, starts afresh.
    if (path.starts_with("model/") && !state.contains(path)) {
      throw BadInput("the checkpoint has no tensor {}, so it is of another model", path);
    }
  }
  NamedTensors used;
  for (const auto& [path, tensor] : state) {
    if (path.starts_with("model/") || shapes.contains(path)) used.emplace(path, tensor);
  }
  parts_->state->write(used);
  if (parts_->unsent) parts_->unsent->restore(state);
}

std::string Trainer::load_weights(const NamedTensors& weights) {
  return tasks::load_weights(*parts_->task, weights, *parts_->state);
}

}  // namespace lockstep::run
