#include "run/perf/loader_bench.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/comm/gather.hpp"
#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/loader/image_cache.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/data/loader/sample_store.hpp"

namespace lockstep::run {
namespace {

constexpr std::size_t kFilesNamed = 10;

struct Decoding {
  double seconds = 0;
  Index sample = -1;
};

/// Collective. The seconds that the slowest rank takes.
double load(comm::World& world, const data::Feed& feed, const LoaderTrial& trial) {
  world.barrier();
  const Stopwatch watch;
  data::Loader loader(feed, trial.lanes.local_samples(), trial.steps, trial.threads);
  for (Index step = trial.steps.begin; step < trial.steps.end; ++step) loader.next();
  return std::ranges::max(comm::gather_values(world, watch.seconds()));
}

LoaderPass time_pass(comm::World& world, const data::MeteredFeed& feed, const LoaderTrial& trial) {
  const double seconds = load(world, feed, trial);
  LoaderPass pass{.images_per_second = real(trial.lanes.batch() * trial.steps.size()) / seconds};
  const double samples = real(trial.lanes.local_samples().size() * trial.steps.size());
  std::vector<data::StageCost> stages = feed.costs().stages;
  std::ranges::stable_sort(stages, {}, [](const data::StageCost& stage) {
    if (stage.name == data::kReading) return 0;
    if (stage.name == data::kDecoding) return 1;
    return stage.name == data::kOtherWork ? 3 : 2;
  });
  for (const auto& [name, cpu, wall] : stages) {
    pass.stages.emplace_back(name, cpu / samples);
    if (name == data::kReading) pass.seconds_waiting = (wall - cpu) / samples;
  }
  return pass;
}

std::vector<Decoding> slowest_first(const std::map<Index, double>& files) {
  std::vector<Decoding> all;
  all.reserve(files.size());
  for (const auto& [sample, seconds] : files) all.push_back({seconds, sample});
  std::ranges::stable_sort(all, std::greater(), &Decoding::seconds);
  return all;
}

/// Collective.
std::vector<SlowFile> slowest_files(comm::World& world, const std::vector<Decoding>& own,
                                    const data::SampleStore& store) {
  std::array<Decoding, kFilesNamed> worst;
  std::copy_n(own.begin(), std::min(own.size(), worst.size()), worst.begin());
  data::Costs all;
  for (const auto& of_rank : comm::gather_values(world, worst)) {
    for (const auto& [seconds, sample] : of_rank) {
      if (sample >= 0) all.note_file(sample, seconds);
    }
  }
  std::vector<SlowFile> files;
  for (const auto& [seconds, sample] : slowest_first(all.files)) {
    if (files.size() == kFilesNamed) break;
    const data::ImageFile file = store.describe(sample);
    files.push_back({file.origin, file.kind, file.bytes, file.height, file.width, seconds});
  }
  return files;
}

/// Collective. `cache` is null on a host that has none.
void time_with_cache(comm::World& world, const LoaderTrial& trial, const data::ImageCache* cache,
                     LoaderReport& report) {
  const auto usage = [&] { return cache != nullptr ? cache->usage() : data::ImageCache::Usage(); };
  load(world, *trial.feed, trial);
  const data::ImageCache::Usage before = usage();
  report.cached = time_pass(world, data::MeteredFeed(*trial.feed), trial);
  const data::ImageCache::Usage after = usage();
  const Index hits = after.hits - before.hits;
  report.cached->hit_rate = hits == 0 ? 0 : real(hits) / real(hits + after.misses - before.misses);
  report.cache_bytes = after.capacity;
  report.cache_bytes_needed = after.images > 0 ? after.bytes_for_all : 0;
}

}  // namespace

double LoaderPass::cpu_seconds() const {
  double total = 0;
  for (const auto& [name, seconds] : stages) total += seconds;
  return total;
}

LoaderReport time_loader(comm::World& world, const LoaderTrial& trial) {
  const ActivityScope activity("timing the loader");
  data::SampleStore& store = trial.split->store();
  store.open_shards();
  const std::shared_ptr<data::ImageCache> cache = store.cache();

  store.use_cache(nullptr);
  const data::MeteredFeed feed(*trial.feed);
  LoaderReport report{.threads = trial.threads,
                      .samples = trial.lanes.batch() * trial.steps.size(),
                      .uncached = time_pass(world, feed, trial)};
  const std::vector<Decoding> decodings = slowest_first(feed.costs().files);
  if (!decodings.empty()) report.median_decode_seconds = decodings[decodings.size() / 2].seconds;
  report.slowest_files = slowest_files(world, decodings, store);

  store.use_cache(cache);
  if (world.any(cache != nullptr)) time_with_cache(world, trial, cache.get(), report);
  return report;
}

}  // namespace lockstep::run
