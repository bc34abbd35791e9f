#include "run/perf/profiler.hpp"

#include <utility>

#include "lockstep/io/files.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/store/results.hpp"

namespace lockstep::run {
namespace {

/// A profile is a timing, which the next one is meant to replace.
std::unique_ptr<io::Outputs> profile_outputs(const std::filesystem::path& folder) {
  auto files = std::make_unique<io::Outputs>(
      folder, "is not part of a profile. Move it away, or choose another folder.");
  for (const auto& [name, opening] : {std::pair{kProfileFile, "A step took "},
                                      {kTraceFile, R"({"displayTimeUnit":"ms","traceEvents":[)"}}) {
    files->expect({name}, [opening = opening](const std::filesystem::path& file) {
      return io::same_job_if(io::has_text(file, opening));
    });
  }
  return files;
}

}  // namespace

Profiler::Profiler(const Job& job, const Hardware& hardware, const tasks::Task& task,
                   std::filesystem::path folder)
    : job_(&job), hardware_(&hardware), task_(&task), folder_(std::move(folder)) {
  if (pending()) do_on_root(*job.world, [&] { profile_outputs(folder_); });
}

void Profiler::stepped(Index step) {
  // On a GPU, a plan's first step is launched from the host, and its second is captured.
  constexpr int kWarmStep = 3;
  if (!pending() || ++steps_timed_[task_->size_at(step)] < kWarmStep) return;
  const std::filesystem::path folder = std::exchange(folder_, {});
  comm::World& world = *job_->world;
  const std::vector<std::string> events = world.all_gather(trace_events(timeline_, world.rank()));
  // On all ranks at once, since those of a host share its memory in a step too.
  const device::Limits limits = measure_limits(*hardware_->device, hardware_->precision);
  do_on_root(world, [&] {
    const auto files = profile_outputs(folder);
    const std::filesystem::path like = folder / store::kResultsFile;
    io::write_file(files->drafts() / kProfileFile, profile_table(timeline_, limits), like);
    io::write_file(files->drafts() / kTraceFile, chrome_trace(events), like);
    files->commit();
    job_->log->info("Wrote the profile of a step to {} and {}.", (folder / kProfileFile).string(),
                    (folder / kTraceFile).string());
  });
}

void Profiler::loop_ended() {
  if (pending()) job_->log->warn("There were too few steps for --profile.");
}

}  // namespace lockstep::run
