#include "lockstep/run/model/trainer.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/graph/unused.hpp"
#include "lockstep/run/model/memory_fit.hpp"
#include "lockstep/tasks/pretrained.hpp"

#include "run/model/averaged_model.hpp"
#include "run/model/calibration.hpp"

namespace lockstep::run {
namespace {

/// Collective. The ranks that share this rank's GPU or, on the CPU, its host.
int ranks_sharing_memory(comm::World& world, const device::Device& device) {
  const std::string& gpu = device.info().uuid;
  const auto gpus = world.all_gather(gpu);
  return gpu.empty() ? world.local_size() : static_cast<int>(std::ranges::count(gpus, gpu));
}

/// If other processes are why the model does not fit, the recipe is not at fault.
FittedModel fit_free_memory(const ModelRequest& request) {
  try {
    return fit_model(request);
  } catch (const ModelTooLarge& error) {
    const std::string crowding = request.device->crowding();
    if (crowding.empty()) throw;
    throw Failure("{} {}", crowding, error.what());
  }
}

/// Earlier releases saved unused layers, and counted them in the state that goes by position.
void renumber_optimizer_state(const graph::Variables& variables, NamedTensors& state) {
  const auto was_trained = [&](const graph::Variable& variable) {
    return is_unused(variable) &&
           std::ranges::any_of(
               std::array{"momentum", "velocity", "exp_avg"}, [&](const char* bank) {
                 return state.contains(fmt::format("optimizer/{}/{}", bank, variable.name));
               });
  };
  const auto counts = state.find("optimizer/updates");
  if (counts == state.end() || std::ranges::none_of(variables.all(), was_trained)) return;
  const std::vector<float> before = counts->second.to_floats();
  std::vector<float> kept;
  for (std::size_t place = 0; const graph::Variable& variable : variables.all()) {
    if (variable.is_parameter() && place < before.size()) kept.push_back(before[place]);
    if (variable.is_parameter() || was_trained(variable)) ++place;
  }
  counts->second = Tensor::from_floats({std::ssize(kept)}, kept);
  // It can start afresh, as it does when the classes change.
  std::erase_if(state,
                [](const auto& entry) { return entry.first.starts_with("optimizer/powersgd/"); });
}

}  // namespace

struct Trainer::Parts {
  const tasks::Task* task;
  comm::World* world;
  TrainerOptions options;
  comm::Lanes lanes;
  nn::Freezing freezing;
  graph::Arena arena;
  std::unique_ptr<graph::Variables> variables;
  ModelSize size;
  // Declared before the plans, which must go first: a CUDA graph holds on to its communicators.
  std::unique_ptr<comm::Transport> transport;
  std::unique_ptr<comm::Meter> meter;
  std::unique_ptr<graph::State> state;
  std::map<tasks::StepKind, std::unique_ptr<graph::Plan>> training;
  std::vector<std::string> terms;
  std::unique_ptr<graph::Plan> calibration;
  std::unique_ptr<graph::Plan> predictions;
  std::unique_ptr<AveragedModel> average;
  std::optional<nn::UnsentGradients> unsent;
  /// The step of the batch last set.
  Index step = 0;
  /// The step whose batch was copied ahead, unless another plan has had the arena since.
  std::optional<Index> preloaded;
  /// What the weights had of layers that the model leaves out. A model that is only run keeps them,
  /// and so its fingerprint.
  NamedTensors idle_weights;

  /// The names of `tensors` are the variables', after `prefix`.
  void take_unused(NamedTensors& tensors, const std::string& prefix) {
    for (const std::string& name : unused_names(*variables)) {
      auto found = tensors.extract(prefix + name);
      if (found.empty() || options.purpose != Purpose::evaluation) continue;
      idle_weights["model/" + name] =
          Tensor::from_floats(found.mapped().shape, found.mapped().to_floats());
    }
  }

  std::unique_ptr<graph::Plan> plan(graph::Graph graph, comm::Transport* through) {
    return std::make_unique<graph::Plan>(std::move(graph), *state, arena, through);
  }

  graph::Plan& training_plan(Index at) const {
    if (training.empty()) throw Failure("this model was not set up for training");
    return *training.at({task->size_at(at), freezing.lasts_at(at)});
  }

  void preload(const NamedTensors* batch) {
    // Another plan's inputs could lie where this one's results will.
    if (batch == nullptr || &training_plan(step + 1) != &training_plan(step)) return;
    tasks::set_inputs(training_plan(step), *batch);
    preloaded = step + 1;
  }

  /// Calls `work` with the model that the user sees in the place of the one in training.
  template <class Work>
  void with_shown_model(const Work& work) {
    preloaded.reset();
    if (average) average->swap_if_shown();
    work();
    if (average) average->swap_if_shown();
  }
};

Trainer::Trainer(const config::Recipe& recipe, const tasks::Task& task, comm::World& world,
                 device::Device& device, const comm::Lanes& lanes, const TrainerOptions& options)
    : parts_(std::make_unique<Parts>(
          Parts{&task, &world, options, lanes, nn::Freezing(recipe), graph::Arena(device)})) {
  Parts& parts = *parts_;
  // First, since NCCL's buffers leave less for the model.
  if (options.purpose != Purpose::evaluation) {
    if (options.stand_in == nullptr) parts.transport = comm::connect(world, device);
    parts.meter = comm::meter(parts.transport ? *parts.transport : *options.stand_in, device,
                              lanes.rank(), lanes.ranks());
  }
  const int sharers = ranks_sharing_memory(world, device);
  const auto limit = [&] { return options.memory_limit.value_or(device.free_bytes(sharers)); };
  ModelRequest request{&recipe, &task, &device, options.precision, options.purpose, lanes, limit};
  if (!options.memory_limit) request.host = {world.local_size(), options.threads};
  FittedModel model = options.memory_limit ? fit_model(request) : fit_free_memory(request);
  add_other_steps(model, request);
  // No rank takes memory before the others have seen what is free.
  world.barrier();
  parts.variables = std::move(model.variables);
  parts.size = model.size;
  parts.terms = model.terms;
  parts.state = std::make_unique<graph::State>(device, *parts.variables, options.seed);
  // All now: a job that lacks memory then fails before it trains, and the arena never moves.
  for (auto& [kind, graph] : model.steps) {
    parts.training[kind] = parts.plan(std::move(graph), parts.meter.get());
  }
  if (model.calibration) {
    parts.calibration = parts.plan(std::move(*model.calibration), parts.meter.get());
  }
  parts.predictions = parts.plan(std::move(model.predictions), nullptr);
  parts.arena.address();
  if (options.purpose != Purpose::training) return;
  parts.unsent.emplace(*parts.variables, *parts.state, device, lanes);
  if (const Averaging rule(recipe); rule.enabled()) {
    parts.average = std::make_unique<AveragedModel>(rule, *parts.variables, *parts.state, device);
  }
}

Trainer::~Trainer() = default;

const ModelSize& Trainer::size() const {
  return parts_->size;
}

comm::ChannelUsage Trainer::usage() const {
  return parts_->meter ? parts_->meter->usage() : comm::ChannelUsage{};
}

void Trainer::set_batch(Index step, const NamedTensors& batch) {
  parts_->step = step;
  graph::Plan& plan = parts_->training_plan(step);
  if (std::exchange(parts_->preloaded, std::nullopt) != step) tasks::set_inputs(plan, batch);
  tasks::set_step(plan, step);
}

StepResult Trainer::step(double learning_rate, const StepExtras& extras) {
  graph::Plan& plan = parts_->training_plan(parts_->step);
  plan.set("learning_rate", Tensor::from_floats({}, std::array{static_cast<float>(learning_rate)}));
  if (extras.timeline != nullptr) {
    *extras.timeline = plan.run_timed();
  } else {
    plan.run();
  }
  if (extras.next_batch) parts_->preload(extras.next_batch());
  const auto scalar = [&](const std::string& output) { return plan.get(output).as<float>()[0]; };
  StepResult result{.loss = scalar("loss")};
  for (const std::string& term : parts_->terms) {
    result.terms.emplace_back(term, scalar("loss/" + term));
  }
  result.skipped = parts_->options.precision == DType::f16 && scalar("skipped") != 0;
  if (parts_->average) parts_->average->after_step(parts_->step + 1);
  return result;
}

void Trainer::end_training() {
  if (parts_->average) parts_->average->show_from_now();
}

void Trainer::calibrate(const data::Feed& feed, Index first_step, Index batches) {
  Parts& parts = *parts_;
  if (batches == 0) return;
  if (!parts.calibration) throw Failure("this model was not set up for calibration");
  std::vector<Index> steps;
  for (Index step = first_step; std::ssize(steps) < batches; ++step) {
    if (parts.task->size_at(step) == calibration_size(*parts.task)) steps.push_back(step);
  }
  parts.with_shown_model([&] {
    run::calibrate({parts.calibration.get(), parts.variables.get(), parts.state.get(), &feed,
                    parts.lanes.local_samples(), parts.options.threads},
                   steps);
  });
}

Evaluation Trainer::evaluate(const tasks::ThresholdRule& rule) {
  Evaluation evaluation;
  with_evaluator([&](tasks::Evaluator& evaluator) {
    evaluator.threshold_rule() = rule;
    evaluation.metrics = parts_->task->evaluate(evaluator);
    evaluation.details = std::move(evaluator.details());
  });
  return evaluation;
}

void Trainer::with_evaluator(const std::function<void(tasks::Evaluator&)>& work) {
  Parts& parts = *parts_;
  tasks::Evaluator evaluator(*parts.world,
                             {parts.variables.get(), parts.state.get(), &parts.arena,
                              parts.predictions.get(), parts.task->chunk()},
                             parts.options.threads);
  parts.with_shown_model([&] { work(evaluator); });
}

InferenceCost Trainer::inference_cost() {
  constexpr std::size_t kLeastRuns = 5;
  constexpr std::size_t kMostRuns = 51;
  device::Device& device = parts_->arena.device();
  graph::Graph graph = tasks::prediction_graph(*parts_->task, *parts_->variables, {1, 1});
  const double flops = measure(graph, device).flops;
  const std::string output = graph.outputs().begin()->first;
  // Fresh memory is zero, which makes a black image.
  graph::Arena arena(device);
  graph::Plan plan(std::move(graph), *parts_->state, arena, nullptr);
  std::vector<double> times;
  const Stopwatch total;
  while (times.size() < kLeastRuns || (times.size() < kMostRuns && total.seconds() < 1)) {
    const Stopwatch watch;
    plan.run();
    plan.get(output);
    times.push_back(watch.seconds());
  }
  std::ranges::sort(times);
  return {flops, times[times.size() / 2]};
}

std::vector<float> Trainer::values_of(const std::vector<std::string>& names) const {
  std::vector<float> values;
  for (const graph::Variable& variable : parts_->variables->all()) {
    if (std::ranges::find(names, variable.name) == names.end()) continue;
    const Tensor tensor = parts_->state->read(graph::Variables::bank_of(variable), variable);
    std::ranges::copy(tensor.as<float>(), std::back_inserter(values));
  }
  return values;
}

NamedTensors Trainer::state() {
  NamedTensors state = parts_->state->read();
  if (parts_->average) parts_->average->describe(state);
  state.insert(parts_->idle_weights.begin(), parts_->idle_weights.end());
  return state;
}

NamedTensors Trainer::gather_state() {
  NamedTensors all = parts_->unsent ? parts_->unsent->gather(*parts_->transport) : NamedTensors{};
  if (parts_->world->is_root()) all.merge(state());
  return all;
}

void Trainer::restore(NamedTensors state) {
  Parts& parts = *parts_;
  const auto shapes = parts.state->shapes();
  for (const auto& [path, shape] : shapes) {
    // Other optimiser state than the checkpoint's, after an accepted change, starts afresh.
    if (path.starts_with("model/") && !state.contains(path)) {
      throw BadInput("the checkpoint has no tensor {}, so it is of another model", path);
    }
  }
  renumber_optimizer_state(*parts.variables, state);
  if (parts.average) parts.average->restore(state);
  if (parts.unsent) parts.unsent->restore(state);
  if (parts.options.purpose == Purpose::training)
    state = AveragedModel::for_training(std::move(state));
  parts.take_unused(state, "model/");
  std::erase_if(state, [&](const auto& entry) {
    return !entry.first.starts_with("model/") && !shapes.contains(entry.first);
  });
  parts.state->write(state);
}

std::string Trainer::load_weights(tasks::Pretrained weights, bool whole) {
  parts_->take_unused(weights.tensors, "");
  return tasks::load_weights(std::move(weights), *parts_->state, whole);
}

const graph::Variables& Trainer::variables() const {
  return *parts_->variables;
}

}  // namespace lockstep::run
