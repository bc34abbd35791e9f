#include "lockstep/run/perf/bench.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/nn/selection.hpp"
#include "lockstep/run/job/session.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

#include "run/data/image_caching.hpp"
#include "run/perf/loader_bench.hpp"
#include "run/perf/profiler.hpp"
#include "run/train/feeder.hpp"

namespace lockstep::run {
namespace {

/// The share of the recipe's rate to use, since the whole may diverge without its warm-up.
constexpr double kRateShare = 0.01;

}  // namespace

double BenchReport::median() const {
  const std::size_t count = milliseconds.size();
  return (milliseconds.at((count - 1) / 2) + milliseconds.at(count / 2)) / 2;
}

BenchReport bench(const Job& job, const BenchOptions& options) {
  const RecipeFile file = open_recipe(job, options.recipe, Use::trial);
  const config::Recipe& recipe = file.recipe;
  const Hardware hardware = choose_hardware(
      job, recipe,
      options.ranks ? std::optional(lanes_for(recipe, *options.ranks, 0)) : std::nullopt);
  const auto dataset =
      file.job.data.empty() ? std::nullopt : std::optional(open_dataset(file.job, recipe));
  const auto task = tasks::make_task(recipe, problem_for(recipe, dataset));
  const auto feed = task->training_feed();
  const auto trainer = make_trainer(job, recipe, *task, hardware);
  if (dataset) start_image_cache(job, *dataset, hardware, trainer->size());
  const double rate = kRateShare * recipe.number("optimizer.lr");

  const Index steps = options.warmup + options.steps;
  // Past the frozen phase; and a resident batch is of the largest size.
  Index first = nn::Freezing(recipe).end();
  while (!dataset && task->size_at(first) != task->sizes() - 1) ++first;
  Profiler profiler(job, hardware, *task, options.profile);
  // Some size comes up for the third time within so many steps.
  const Index profiled = profiler.pending() ? 2 * task->sizes() + 1 : 0;
  const Index end = first + (dataset ? steps + profiled : 1);
  auto feeder = std::make_unique<Feeder>(*feed, *trainer, hardware, Range{first, end});
  if (!dataset) feeder->load();

  BenchReport report{.batch = hardware.lanes.batch(),
                     .lanes = hardware.lanes.count(),
                     .threads = hardware.threads,
                     .precision = hardware.precision,
                     .device = hardware.device->info(),
                     .model = trainer->size()};
  double total = 0;
  double waiting = 0;
  for (Index step = 0; step < steps; ++step) {
    const Stopwatch watch;
    const double waited = dataset ? feeder->load() : 0;
    report.loss = feeder->step(rate).loss;
    const double seconds = watch.seconds();
    const bool last = options.go_on && !options.go_on();
    if (step < options.warmup) continue;
    report.milliseconds.push_back(1000 * seconds);
    total += seconds;
    waiting += waited;
    if (last) break;
  }
  for (Index step = first + steps; profiler.pending(); ++step) {
    if (dataset) feeder->load();
    feeder->step(rate, profiler.timeline());
    profiler.stepped(dataset ? step : first);
  }
  if (!std::isfinite(report.loss))
    throw Failure("The loss is not finite, so the times mean nothing.");
  std::ranges::sort(report.milliseconds);
  report.waiting_share = waiting / total;
  feeder.reset();
  if (dataset && options.times_loader) {
    // The timed steps hold the files that caused any wait; new ones show the disk as it is.
    const Range again{first + options.warmup, end + options.steps};
    report.loader = time_loader(*job.world, {feed.get(), &dataset->split("train"), hardware.lanes,
                                             again, hardware.loader_threads()});
  }
  return report;
}

LoaderReport bench_loader(const Job& job, const BenchOptions& options) {
  const RecipeFile file = open_recipe(job, options.recipe, Use::trial);
  if (file.job.data.empty()) throw BadInput("--loader-only needs a dataset. Give --data DIR.");
  const config::Recipe& recipe = file.recipe;
  comm::World& world = *job.world;
  const comm::Lanes lanes = lanes_for(recipe, options.ranks.value_or(world.size()), world.rank());
  const std::optional dataset = open_dataset(file.job, recipe);
  const auto task = tasks::make_task(recipe, problem_for(recipe, dataset));
  const auto feed = task->training_feed();
  start_image_cache(job, *dataset);
  return time_loader(world, {feed.get(),
                             &dataset->split("train"),
                             lanes,
                             {0, options.steps},
                             job.threads.value_or(world.cores())});
}

}  // namespace lockstep::run
