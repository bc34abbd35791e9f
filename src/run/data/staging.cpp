#include "run/data/staging.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/data/shards/stage.hpp"
#include "lockstep/run/job/process.hpp"

namespace lockstep::run {

data::Dataset stage_dataset(const Job& job, const data::Dataset& dataset) {
  const ActivityScope activity("staging the dataset");
  const Stopwatch watch;
  const auto progress = [&](Index done, Index total) {
    throw_if_stop_requested();
    if (done == total) return;
    job.log->progress(
        static_cast<double>(done) / static_cast<double>(total),
        fmt::format("staging {:.0f}/{:.0f} MiB on rank 0", mebibytes(done), mebibytes(total)));
  };
  const data::Staged staged =
      data::stage(*job.world, dataset.path(), std::filesystem::absolute(job.stage), progress);
  for (const std::string& removal : staged.removals) job.log->info("{}", removal);
  if (job.world->any(staged.bytes_copied > 0)) {
    job.log->info("Staged the dataset in {}, which took {}; {} lacked {:.1f} MiB.",
                  staged.folder.string(), clock_time(watch.seconds()), job.world->host(),
                  mebibytes(staged.bytes_copied));
  } else {
    job.log->info("The dataset is already staged in {}.", staged.folder.string());
  }
  return data::Dataset(staged.folder);
}

}  // namespace lockstep::run
