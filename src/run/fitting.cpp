#include "lockstep/run/fitting.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/run/words.hpp"

namespace lockstep::run {
namespace {

/// As it is with all the memory that it wants.
FittedModel build(const ModelRequest& request) {
  auto variables = std::make_unique<graph::Variables>(request.precision);
  graph::Graph predictions = tasks::prediction_graph(*request.task, *variables);
  FittedModel model{std::move(variables), std::move(predictions)};
  ModelSize& size = model.size;
  size.evaluation_bytes = measure(model.predictions, *request.device).arena_bytes;
  if (request.lanes) {
    model.step = tasks::training_graph(*request.task, *model.variables, *request.lanes,
                                       nn::optimizer_options(*request.recipe));
    size.step = size.plain_step = measure(model.step->graph, *request.device);
  }
  size.state_bytes = model.variables->bytes();
  for (const graph::Variable& variable : model.variables->all()) {
    if (variable.is_parameter()) size.parameters += element_count(variable.shape);
  }
  return model;
}

/// Tries more and more recomputation; keeps the first that fits, or else the smallest.
void shrink_step(FittedModel& model, device::Device& device, std::size_t arena_limit) {
  if (!model.step || model.size.step.arena_bytes <= arena_limit) return;
  const graph::Graph plain = model.step->graph;
  for (const double share : {0.2, 0.4, 0.6, 0.8, 1.0}) {
    for (const double segments : {48, 32, 24, 16, 12, 8, 4}) {
      graph::Graph graph = plain;
      recompute(graph, graph.outputs().at("loss"), {share, 1 / segments});
      const graph::Footprint footprint = measure(graph, device);
      if (footprint.arena_bytes >= model.size.step.arena_bytes) continue;
      model.step->graph = std::move(graph);
      model.size.step = footprint;
      if (footprint.arena_bytes <= arena_limit) return;
    }
  }
}

/// Takes a chunk in more and more passes. It need never be the larger user of the arena.
void shrink_evaluation(FittedModel& model, const ModelRequest& request, std::size_t arena_limit) {
  if (model.step) arena_limit = std::min(arena_limit, model.size.step.arena_bytes);
  for (Index passes = 2;
       passes <= request.task->chunk().lanes && model.size.evaluation_bytes > arena_limit;
       passes *= 2) {
    model.predictions = tasks::prediction_graph(*request.task, *model.variables, passes);
    model.size.evaluation_bytes = measure(model.predictions, *request.device).arena_bytes;
  }
}

bool shrink(FittedModel& model, const ModelRequest& request, std::size_t limit) {
  const std::size_t arena_limit = limit - std::min(limit, model.size.state_bytes);
  shrink_step(model, *request.device, arena_limit);
  shrink_evaluation(model, request, arena_limit);
  return model.size.total_bytes() <= limit;
}

/// For rank 0, which holds as many lanes as any.
bool would_fit(ModelRequest request, Index batch, int ranks, std::size_t limit) {
  request.lanes = request.lanes->ordered() ? comm::Lanes(batch, request.lanes->count(), ranks)
                                           : comm::Lanes::one_per_rank(batch, ranks, 0);
  FittedModel model = build(request);
  return shrink(model, request, limit);
}

std::optional<int> ranks_that_fit(const ModelRequest& request, std::size_t limit) {
  const comm::Lanes& lanes = *request.lanes;
  const Index parts = lanes.ordered() ? lanes.count() : lanes.batch();
  for (int ranks = lanes.ranks() + 1; ranks <= parts; ++ranks) {
    if (parts % ranks == 0 && would_fit(request, lanes.batch(), ranks, limit)) return ranks;
  }
  return std::nullopt;
}

std::optional<Index> batch_that_fits(const ModelRequest& request, std::size_t limit) {
  const comm::Lanes& lanes = *request.lanes;
  for (Index samples = lanes.samples_per_lane() / 2; samples * lanes.count() > 1; samples /= 2) {
    const Index batch = samples * lanes.count();
    if (would_fit(request, batch, lanes.ranks(), limit)) return batch;
  }
  return std::nullopt;
}

std::string remedy(const ModelRequest& request, std::size_t limit) {
  const auto ranks = request.lanes ? ranks_that_fit(request, limit) : std::nullopt;
  const auto batch = request.lanes ? batch_that_fits(request, limit) : std::nullopt;
  std::string ways;
  if (ranks) ways = fmt::format("on {} ranks, to the same result", *ranks);
  if (batch) ways += fmt::format("{}with --set batch={}", ranks ? ", or " : "", *batch);
  if (!ways.empty()) return "It would fit " + ways + ".";
  return "Neither more ranks nor a smaller batch alone would do: use more lanes and ranks, a "
         "smaller image.size or a smaller model.backbone.";
}

}  // namespace

std::string describe_recomputation(const ModelSize& size) {
  return fmt::format(
      "activations take {:.0f} MiB instead of {:.0f}, for {:.0f}% more arithmetic and the same "
      "result",
      mebibytes(size.step.arena_bytes), mebibytes(size.plain_step.arena_bytes),
      100 * (size.step.flops / size.plain_step.flops - 1));
}

FittedModel fit_model(const ModelRequest& request) {
  FittedModel model = build(request);
  const std::size_t limit = request.limit();
  if (shrink(model, request, limit)) return model;
  const ModelSize& size = model.size;
  throw BadInput(
      "The model does not fit in {:.0f} MiB: it needs {:.0f} MiB on a rank{} ({:.0f} for weights "
      "and their state, {:.0f} for activations). {}",
      mebibytes(limit), std::ceil(mebibytes(size.total_bytes())),
      size.recomputes() ? ", even with recomputation" : "", mebibytes(size.state_bytes),
      mebibytes(size.arena_bytes()), remedy(request, limit));
}

}  // namespace lockstep::run
