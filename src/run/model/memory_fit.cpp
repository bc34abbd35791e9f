#include "lockstep/run/model/memory_fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/format.hpp"
#include "lockstep/graph/turns.hpp"
#include "lockstep/nn/average.hpp"

#include "run/job/spare_memory.hpp"
#include "run/model/averaging.hpp"

namespace lockstep::run {
namespace {

constexpr std::array kShares{0.2, 0.4, 0.6, 0.8, 1.0};

tasks::StepKind largest_step(const ModelRequest& request) {
  return {request.task->sizes() - 1, nn::Freezing(*request.recipe).lasts_forever()};
}

tasks::TrainingGraph build_step(const FittedModel& model, const ModelRequest& request,
                                const tasks::StepKind& kind) {
  return tasks::training_graph(*request.task, *model.variables, request.lanes,
                               nn::optimizer_options(*request.recipe), kind);
}

std::size_t checkpoint_bytes(const graph::Variables& variables) {
  std::size_t bytes = 0;
  for (int bank = 0; bank < std::ssize(variables.banks()); ++bank) {
    const bool of_model =
        bank == graph::Variables::kParameters || bank == graph::Variables::kOthers;
    if (of_model || variables.banks()[bank].saved) bytes += variables.bytes(bank);
  }
  return bytes;
}

/// Builds the model without turns or recomputation, as if memory had no limit.
FittedModel build(const ModelRequest& request) {
  auto variables = std::make_unique<graph::Variables>(request.precision);
  graph::Graph predictions = tasks::prediction_graph(*request.task, *variables);
  FittedModel model{std::move(variables), std::move(predictions)};
  ModelSize& size = model.size;
  size.evaluation_bytes = measure(model.predictions, *request.device).arena_bytes;
  const tasks::StepKind largest = largest_step(request);
  if (request.purpose == Purpose::training) {
    tasks::TrainingGraph step = build_step(model, request, largest);
    size.step = size.plain_step = measure(step.graph, *request.device);
    model.terms = step.terms;
    model.steps.emplace(largest, std::move(step.graph));
  }
  if (request.purpose == Purpose::calibration ||
      (request.purpose == Purpose::training && request.recipe->integer("precise_bn.batches") > 0)) {
    model.calibration = tasks::calibration_graph(*request.task, *model.variables, request.lanes,
                                                 nn::Freezing(*request.recipe),
                                                 {calibration_size(*request.task), largest.frozen});
    size.calibration_bytes = measure(*model.calibration, *request.device).arena_bytes;
  }
  if (request.purpose == Purpose::training && Averaging(*request.recipe).enabled()) {
    graph::Graph declaring(*model.variables, request.lanes, graph::Phase::training);
    nn::blend_average(declaring);
  }
  size.state_bytes = model.variables->bytes();
  if (request.purpose == Purpose::training)
    size.checkpoint_bytes = checkpoint_bytes(*model.variables);
  for (const graph::Variable& variable : model.variables->all()) {
    if (variable.is_parameter()) size.parameters += element_count(variable.shape);
  }
  return model;
}

graph::Graph with_thrift(graph::Graph graph, const Thrift& how, device::Device& device) {
  if (how.recomputation) recompute(graph, graph.outputs().at("loss"), *how.recomputation);
  if (how.lanes_in_turn) take_turns(graph, *how.lanes_in_turn, device.info());
  return graph;
}

/// Makes the model's step the first that fits, or else the smallest.
class StepShrinker {
 public:
  StepShrinker(FittedModel& model, device::Device& device, std::size_t arena_limit)
      : model_(&model),
        plain_(model.steps.begin()->second),
        device_(&device),
        limit_(arena_limit) {}

  /// Turns come first, since they cost no arithmetic.
  void run() {
    std::vector<std::pair<std::size_t, Index>> by_bytes;
    Index lanes = can_take_turns(plain_) ? plain_.lanes().local_lanes().size() : 1;
    while (lanes > 1 && !fits()) {
      lanes = ceil_div(lanes, 2);
      by_bytes.emplace_back(attempt({lanes}), lanes);
    }
    std::ranges::sort(by_bytes);
    for (const auto& [bytes, most] : by_bytes) {
      if (fits()) return;
      // Many turns are slow to plan, so less recomputation is tried only if the most will do.
      try_recomputing(most, std::span(kShares).last(1));
      if (fits()) return try_less_recomputing(most);
    }
    // Sums wait between turns, so a model that is mostly weights may be smaller without them.
    try_recomputing(std::nullopt, kShares);
  }

 private:
  bool fits() const { return model_->size.step.arena_bytes <= limit_; }

  void try_recomputing(std::optional<Index> lanes_in_turn, std::span<const double> shares) {
    for (const double share : shares) {
      for (const double segments : {48, 32, 24, 16, 12, 8, 4}) {
        if (fits()) return;
        attempt({lanes_in_turn, graph::Recomputation{share, 1 / segments}});
      }
    }
  }

  void try_less_recomputing(Index lanes_in_turn) {
    graph::Recomputation how = model_->thrift.recomputation.value_or(graph::Recomputation{});
    for (const double share : kShares) {
      how.share = share;
      if (attempt({lanes_in_turn, how}) <= limit_) return;
    }
  }

  /// Keeps the step if it fits or is the smallest so far, and returns its bytes.
  std::size_t attempt(const Thrift& how) {
    graph::Graph graph = with_thrift(plain_, how, *device_);
    const graph::Footprint footprint = measure(graph, *device_);
    ModelSize& size = model_->size;
    if (footprint.arena_bytes <= limit_ || footprint.arena_bytes < size.step.arena_bytes) {
      model_->steps.begin()->second = std::move(graph);
      model_->thrift = how;
      size.step = footprint;
      size.turns = how.lanes_in_turn ? graph::count_turns(plain_.lanes(), *how.lanes_in_turn) : 1;
      size.recomputes = how.recomputation.has_value();
    }
    return footprint.arena_bytes;
  }

  FittedModel* model_;
  graph::Graph plain_;
  device::Device* device_;
  std::size_t limit_;
};

/// `plain`, with as little of the largest step's thrift as keeps it in that step's memory.
graph::Graph within_largest(const graph::Graph& plain, const FittedModel& model,
                            device::Device& device) {
  const auto& [lanes_in_turn, recomputation] = model.thrift;
  std::vector<Thrift> ways;
  Thrift way;
  if (lanes_in_turn && can_take_turns(plain)) {
    way.lanes_in_turn = lanes_in_turn;
    ways.push_back(way);
  }
  for (const double share : kShares) {
    if (!recomputation) break;
    way.recomputation = {share, recomputation->segment_share};
    ways.push_back(way);
  }
  graph::Graph graph = plain;
  for (const Thrift& how : ways) {
    if (measure(graph, device).arena_bytes <= model.size.arena_bytes()) break;
    graph = with_thrift(plain, how, device);
  }
  return graph;
}

/// Takes a chunk in more and more passes. It need never be the larger user of the arena.
void shrink_evaluation(FittedModel& model, const ModelRequest& request, std::size_t arena_limit) {
  if (!model.steps.empty()) arena_limit = std::min(arena_limit, model.size.step.arena_bytes);
  for (Index passes = 2;
       passes <= request.task->chunk().lanes && model.size.evaluation_bytes > arena_limit;
       passes *= 2) {
    model.predictions = tasks::prediction_graph(*request.task, *model.variables, passes);
    model.size.evaluation_bytes = measure(model.predictions, *request.device).arena_bytes;
  }
}

bool shrink(FittedModel& model, const ModelRequest& request, std::size_t limit) {
  const std::size_t arena_limit = limit - std::min(limit, model.size.state_bytes);
  if (!model.steps.empty() && model.size.step.arena_bytes > arena_limit) {
    StepShrinker(model, *request.device, arena_limit).run();
  }
  shrink_evaluation(model, request, arena_limit);
  return model.size.total_bytes() <= limit;
}

/// For rank 0, which holds as many lanes as any.
bool would_fit(ModelRequest request, Index batch, int ranks, std::size_t limit) {
  request.lanes = request.lanes.ordered() ? comm::Lanes(batch, request.lanes.count(), ranks)
                                          : comm::Lanes::one_per_rank(batch, ranks, 0);
  FittedModel model = build(request);
  return model.size.state_bytes < limit && shrink(model, request, limit);
}

std::optional<int> ranks_that_fit(const ModelRequest& request, std::size_t limit) {
  const comm::Lanes& lanes = request.lanes;
  const Index parts = lanes.ordered() ? lanes.count() : lanes.batch();
  for (int ranks = lanes.ranks() + 1; ranks <= parts; ++ranks) {
    if (parts % ranks == 0 && would_fit(request, lanes.batch(), ranks, limit)) return ranks;
  }
  return std::nullopt;
}

std::optional<Index> batch_that_fits(const ModelRequest& request, std::size_t limit) {
  const comm::Lanes& lanes = request.lanes;
  for (Index samples = lanes.samples_per_lane() / 2; samples * lanes.count() > 1; samples /= 2) {
    const Index batch = samples * lanes.count();
    if (would_fit(request, batch, lanes.ranks(), limit)) return batch;
  }
  return std::nullopt;
}

/// More lanes make smaller turns.
std::optional<Index> lanes_that_fit(ModelRequest request, std::size_t limit) {
  // Each turn has launches of its own, which take time to plan.
  constexpr Index kMostOnRank = 32;
  const comm::Lanes lanes = request.lanes;
  if (request.purpose != Purpose::training ||
      !can_take_turns(build(request).steps.begin()->second)) {
    return std::nullopt;
  }
  const Index most = std::min(lanes.batch(), kMostOnRank * lanes.ranks());
  for (Index count = lanes.count() + 1; count <= most; ++count) {
    if (lanes.batch() % count != 0) continue;
    request.lanes = {lanes.batch(), count, lanes.ranks()};
    if (would_fit(request, lanes.batch(), lanes.ranks(), limit)) return count;
  }
  return std::nullopt;
}

std::string remedy(const ModelRequest& request, const ModelSize& size, std::size_t limit) {
  const bool batched = request.purpose != Purpose::evaluation;
  const auto ranks = batched ? ranks_that_fit(request, limit) : std::nullopt;
  const auto batch = batched ? batch_that_fits(request, limit) : std::nullopt;
  std::vector<std::string> ways;
  if (ranks)
    ways.push_back(fmt::format("on {} ranks with as much each, to the same result", *ranks));
  if (const auto lanes = lanes_that_fit(request, limit)) {
    ways.push_back(fmt::format("with --set lanes={}, which changes only the rounding", *lanes));
  }
  if (batch) ways.push_back(fmt::format("with --set batch={}", *batch));
  if (!ways.empty()) return fmt::format("It would fit {}.", fmt::join(ways, ", or "));
  if (size.state_bytes >= limit) {
    return "Every rank holds the weights and their state, so choose a smaller model.backbone.";
  }
  return "Neither more ranks nor a smaller batch alone would do: use more lanes and ranks, a "
         "smaller image.size or a smaller model.backbone.";
}

std::string efforts(const ModelSize& size) {
  const std::string turns = size.turns > 1 ? fmt::format(" in {} turns", size.turns) : "";
  const std::string all = turns + (size.recomputes ? " with recomputation" : "");
  return all.empty() ? "" : ", even" + all;
}

/// The host memory that is left for a rank beside rank 0's checkpoints. Every rank takes itself for
/// rank 0 or its neighbour, so that `plan` need not know where ranks will run.
std::size_t host_memory_for_rank(const HostUse& host, int kernel_threads, const ModelSize& size) {
  // The program and its libraries before they hold a model; and what `train` has more than `plan`.
  constexpr std::size_t kBytesOfProcess = std::size_t{128} << 20U;
  constexpr std::size_t kBytesOfRun = std::size_t{48} << 20U;
  // A job that resumes has read its checkpoint by the time that it plans.
  const std::size_t held =
      size.saving_bytes() + (host.foreseen ? size.checkpoint_bytes + kBytesOfRun : 0);
  const std::size_t others = host.foreseen ? (host.ranks - 1) * kBytesOfProcess : 0;
  const std::size_t spare =
      std::min(minus_or_zero(spare_host_memory(), held + others) / host.ranks,
               minus_or_zero(spare_address_space(host.loader_threads + kernel_threads), held));
  // A tenth is left for the loader and for evaluation.
  return spare / 10 * 9;
}

std::size_t limit_for(const ModelRequest& request, const ModelSize& size) {
  const std::size_t limit = request.limit();
  if (!request.host) return limit;
  const bool on_cpu = request.device->info().backend == device::Backend::cpu;
  const std::size_t on_host =
      host_memory_for_rank(*request.host, on_cpu ? request.device->queue().threads : 0, size);
  if (on_host == 0) {
    throw BadInput(
        "This host has too little memory left{}. Ask for more memory, raise `ulimit -v`, or choose "
        "a smaller model.backbone.",
        size.checkpoint_bytes == 0
            ? ""
            : fmt::format(" for the {:.0f} MiB that rank 0 needs to write a checkpoint",
                          std::ceil(mebibytes(size.saving_bytes()))));
  }
  return on_cpu ? std::min(limit, on_host) : limit;
}

}  // namespace

std::string describe_fitting(const ModelSize& size) {
  std::vector<std::string> ways;
  if (size.turns > 1) ways.push_back(fmt::format("it runs its lanes in {} turns", size.turns));
  if (size.recomputes) ways.emplace_back("it recomputes");
  if (ways.empty()) return "";
  return fmt::format(
      "{}: activations take {:.0f} MiB instead of {:.0f}, for {:.0f}% more arithmetic and the same "
      "result",
      fmt::join(ways, " and "), mebibytes(size.step.arena_bytes),
      mebibytes(size.plain_step.arena_bytes), 100 * (size.step.flops / size.plain_step.flops - 1));
}

FittedModel fit_model(const ModelRequest& request) {
  FittedModel model = build(request);
  const std::size_t limit = limit_for(request, model.size);
  if (shrink(model, request, limit)) return model;
  const ModelSize& size = model.size;
  throw ModelTooLarge(
      "The model does not fit in {:.0f} MiB: it needs {:.0f} MiB on a rank{} ({:.0f} for weights "
      "and their state, {:.0f} for activations). {}",
      mebibytes(limit), std::ceil(mebibytes(size.total_bytes())), efforts(size),
      mebibytes(size.state_bytes), mebibytes(size.arena_bytes()), remedy(request, size, limit));
}

void add_other_steps(FittedModel& model, const ModelRequest& request) {
  if (model.steps.empty()) return;
  const nn::Freezing freezing(*request.recipe);
  for (Index size = 0; size < request.task->sizes(); ++size) {
    for (const bool frozen : {freezing.lasts_at(0), freezing.lasts_forever()}) {
      const tasks::StepKind kind{size, frozen};
      if (model.steps.contains(kind)) continue;
      model.steps.emplace(
          kind, within_largest(build_step(model, request, kind).graph, model, *request.device));
    }
  }
}

}  // namespace lockstep::run
