#include "run/data/image_caching.hpp"

#include <algorithm>

#include "lockstep/base/numbers.hpp"
#include "lockstep/data/loader/image_cache.hpp"
#include "lockstep/data/loader/sample_store.hpp"

#include "run/data/host_data.hpp"
#include "run/job/spare_memory.hpp"

namespace lockstep::run {
namespace {

/// For libraries, batches and an evaluation's features.
constexpr std::size_t kBytesForRank = std::size_t{1} << 30U;

/// Collective. If the ranks of a host cannot all reach one cache, each has a part to itself.
std::shared_ptr<data::ImageCache> open_cache(const Job& job, Index samples, std::size_t bytes) {
  comm::World& world = *job.world;
  std::shared_ptr<data::ImageCache> cache;
  if (world.local_rank() == 0) cache = data::ImageCache::create(samples, bytes);
  const std::string address = from_first_of_host(world, cache ? cache->address() : "none");
  if (world.local_rank() != 0) cache = data::ImageCache::join(samples, address);
  if (!world.any(!cache && address != "none")) return cache;
  job.log->info("The ranks of a host cannot share memory, so each caches images for itself.");
  return data::ImageCache::create(samples, bytes / world.local_size());
}

void start(const Job& job, const data::Dataset& dataset, MemoryNeeds needs) {
  if (job.image_cache == 0U) return;
  needs.passing += job.world->local_size() * kBytesForRank;
  needs.shards = dataset.bytes();
  const std::size_t bytes = image_cache_size(job.image_cache, spare_host_memory(), needs);
  if (job.image_cache && bytes < *job.image_cache) {
    job.log->warn("--image-cache asks for {:.0f} MiB, but {} can spare only {:.0f}.",
                  mebibytes(*job.image_cache), job.world->host(), mebibytes(bytes));
  }
  data::SampleStore& store = dataset.split("train").store();
  store.use_cache(open_cache(job, store.size(), bytes));
  if (!store.cache()) {
    job.log->info("There is no room for an image cache on {}.", job.world->host());
    return;
  }
  // Other jobs may have counted on the same memory.
  const std::size_t reserve = job.image_cache ? kBytesForRank / 4 : needs.passing + bytes / 2;
  store.cache()->grow_while([reserve] { return spare_host_memory() > reserve; });
  job.log->info("The image cache may grow to {:.0f} MiB on {}.",
                mebibytes(store.cache()->usage().capacity), job.world->host());
}

}  // namespace

std::size_t image_cache_size(std::optional<std::size_t> asked, std::size_t spare,
                             const MemoryNeeds& needs) {
  if (asked) return std::min(*asked, minus_or_zero(spare, needs.models));
  // An image takes far less room in its shard than decoded, so the shards come first.
  return minus_or_zero(spare, needs.models + needs.passing + needs.shards) / 2;
}

void start_image_cache(const Job& job, const data::Dataset& dataset, const Hardware& hardware,
                       const ModelSize& model) {
  const bool on_host = hardware.device->info().backend == device::Backend::cpu;
  start(job, dataset,
        {.models = on_host ? job.world->local_size() * model.total_bytes() : 0,
         .passing = model.saving_bytes()});
}

void start_image_cache(const Job& job, const data::Dataset& dataset) {
  start(job, dataset, {});
}

void report_image_cache(const Job& job, const data::Dataset& dataset) {
  const auto& cache = dataset.split("train").store().cache();
  if (!cache) return;
  const data::ImageCache::Usage usage = cache->usage();
  if (usage.hits + usage.misses == 0) return;
  job.log->info("The image cache holds {} in {:.0f} MiB; its hit rate on rank 0 was {:.0f}%.{}",
                counted(usage.images, "image"), mebibytes(usage.bytes),
                100 * real(usage.hits) / real(usage.hits + usage.misses),
                usage.full ? fmt::format(" It is full; all images would take about {:.0f} MiB.",
                                         mebibytes(usage.bytes_for_all))
                           : "");
}

}  // namespace lockstep::run
