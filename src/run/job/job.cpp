#include "lockstep/run/job.hpp"

#include <algorithm>

#include "lockstep/run/job/process.hpp"

namespace lockstep::run {
namespace {

void report_pack(const data::PackReport& report, Log& log) {
  if (report.resumed_shards > 0)
    log.info("Kept {} of an earlier attempt.", counted(report.resumed_shards, "shard"));
  std::string splits;
  for (const auto& [name, samples] : report.splits) splits += fmt::format(", {} {}", name, samples);
  log.info("Packed the {} layout: {}{}; {:.1f} MiB in {}.", report.format,
           counted(report.classes, "class"), splits, mebibytes(report.bytes),
           counted(report.shards, "shard"));
}

}  // namespace

void log_pack_notes(const data::Dataset& dataset, Log& log) {
  for (const std::string& image : dataset.skipped()) log.warn("skipped {}", image);
  for (const std::string& note : dataset.notes()) log.info("{}", note);
}

void do_on_root(comm::World& world, const std::function<void()>& work) {
  world.on_root([&] {
    work();
    return std::string();
  });
}

data::PackOptions pack_options(const Job& job) {
  Log* log = job.log;
  // The other ranks of this host sleep meanwhile, so their cores are free.
  const int cores = std::clamp(cpu_binding().own, 1, job.world->cores() * job.world->local_size());
  return {
      .skip_bad = job.skip_bad,
      .threads = job.threads.value_or(cores),
      .progress =
          [log](Index done, Index total) {
            if (done == total) return;
            log->progress(static_cast<double>(done) / static_cast<double>(total),
                          fmt::format("packing {}/{} images", done, total));
          },
      .advance = throw_if_stop_requested,
      .packed = [log](const data::PackReport& report) { report_pack(report, *log); },
      .tell = [log](const std::string& text) { log->info("{}", text); },
  };
}

}  // namespace lockstep::run
