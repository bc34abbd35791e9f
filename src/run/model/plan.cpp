#include "lockstep/run/model/plan.hpp"

#include <algorithm>
#include <set>

#include "lockstep/data/feed.hpp"
#include "lockstep/run/job/session.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

#include "run/job/spare_memory.hpp"
#include "run/recipe/idle_settings.hpp"
#include "run/recipe/schedule_warnings.hpp"

namespace lockstep::run {

PlanReport plan(const Job& job, const std::filesystem::path& recipe_file,
                std::optional<int> ranks) {
  const RecipeFile file = open_recipe(job, recipe_file, Use::trial);
  const config::Recipe& recipe = file.recipe;
  const int count = ranks.value_or(job.world->size());
  const comm::Lanes layout = lanes_for(recipe, count, 0);
  const Hardware hardware = choose_hardware(job, recipe, layout);
  const auto dataset =
      file.job.data.empty() ? std::nullopt : std::optional(open_dataset(file.job, recipe));
  const tasks::Problem problem = problem_for(recipe, dataset);
  const auto task = tasks::make_task(recipe, problem);
  // Whatever `train` would refuse.
  task->training_feed();
  refuse_idle_milestones(recipe);
  for (const std::string& sentence : check_idle_settings(recipe)) job.log->info("{}", sentence);
  if (dataset) {
    task->check_evaluation();
    const Schedule schedule(recipe, dataset->split("train").size() - task->unused_images());
    refuse_late_settings(recipe, schedule);
    refuse_unfit_schedule(recipe, schedule);
  }
  for (const std::string& note : task->notes()) job.log->info("{}", note);

  PlanReport report{layout.batch(), layout.count(), problem.classes, hardware.precision,
                    hardware.device->info().model};
  const bool on_cpu = hardware.device->info().backend == device::Backend::cpu;
  const auto limit = [&] {
    const std::size_t buffers = on_cpu ? 0 : comm::gpu_buffer_bytes(count);
    return job.memory_limit.value_or(minus_or_zero(hardware.device->free_bytes(1), buffers));
  };
  std::optional<HostUse> host;
  if (!job.memory_limit) {
    // Ranks on GPUs spread over as many hosts as that takes.
    host = {ranks && on_cpu ? count : job.world->local_size(), hardware.loader_threads(), true};
  }
  std::set<std::pair<Index, std::size_t>> planned;
  for (int rank = 0; rank < count; ++rank) {
    const Index held = layout.lanes_of(rank).size();
    if (report.shares.empty() || report.shares.back().lanes != held) {
      report.shares.push_back({{rank, rank}, held});
    }
    PlanReport::Share& share = report.shares.back();
    ++share.ranks.end;
    // Ranks with as many lanes and subtrees have the same plan.
    if (!planned.emplace(held, layout.subtrees_of(rank).size()).second) continue;
    const ModelSize size =
        fit_model({&recipe, task.get(), hardware.device.get(), hardware.precision,
                   Purpose::training, lanes_for(recipe, count, rank), limit, host})
            .size;
    if (size.total_bytes() > share.size.total_bytes()) share.size = size;
  }
  return report;
}

}  // namespace lockstep::run
