#include "run/profiler.hpp"

#include <utility>

#include "lockstep/io/files.hpp"

namespace lockstep::run {

Profiler::Profiler(const Job& job, const Hardware& hardware, const tasks::Task& task,
                   std::filesystem::path folder)
    : job_(&job), hardware_(&hardware), task_(&task), folder_(std::move(folder)) {}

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
    io::write_file(folder / kProfileFile, profile_table(timeline_, limits));
    io::write_file(folder / kTraceFile, chrome_trace(events));
    job_->log->info("Wrote the profile of a step to {} and {}.", (folder / kProfileFile).string(),
                    (folder / kTraceFile).string());
  });
}

}  // namespace lockstep::run
