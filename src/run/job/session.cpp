#include "lockstep/run/job/session.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/run/data/held_out.hpp"
#include "lockstep/run/job/process.hpp"
#include "lockstep/store/file_kinds.hpp"
#include "lockstep/tasks/packing.hpp"

#include "run/data/data_keys.hpp"
#include "run/data/host_data.hpp"
#include "run/data/run_data.hpp"
#include "run/data/staging.hpp"
#include "run/job/stored_plan.hpp"

namespace lockstep::run {
namespace {

/// In a larger dataset, samples are checked only as they are read.
constexpr Index kBytesVerifiedAtLaunch = Index{256} << 20U;

}  // namespace

data::Dataset open_packed(const Job& job, const config::Recipe& recipe,
                          const config::Recipe* stored) {
  comm::World& world = *job.world;
  const ActivityScope activity("opening the dataset");
  const data::PackOptions options = tasks::pack_options_for(recipe, pack_options(job));
  data::Dataset dataset = open_on_each_host(job, options, world.on_root([&] {
    const ActivityScope packing("finding or packing the dataset");
    require_data_keys(recipe, job.data, stored);
    try {
      return std::filesystem::absolute(data::find_or_pack(job.data, job.cache_dir, options))
          .string();
    } catch (const BadInput&) {
      store::refuse_other_kind(job.data, store::Wanted::dataset);
      throw;
    }
  }));
  log_pack_notes(dataset, *job.log);
  if (!job.stage.empty()) dataset = stage_dataset(job, dataset);
  // Each host may have a copy of its own, so each checks all of it.
  if (dataset.bytes() <= kBytesVerifiedAtLaunch)
    dataset.verify(world.local_rank(), world.local_size());
  world.barrier();
  return dataset;
}

data::Dataset open_dataset(const Job& job, const config::Recipe& recipe) {
  return for_training(open_packed(job, recipe), recipe, *job.log);
}

Index evaluation_images(const data::Dataset& dataset) {
  Index images = 0;
  for (const data::Split& split : dataset.scored()) images += split.size();
  return images;
}

tasks::Problem problem_for(const config::Recipe& recipe,
                           const std::optional<data::Dataset>& dataset) {
  if (!dataset) return {tasks::typical_classes(recipe.text("task"))};
  return {std::ssize(dataset->class_names()), &*dataset};
}

std::unique_ptr<Trainer> make_trainer(const Job& job, const config::Recipe& recipe,
                                      const tasks::Task& task, const Hardware& hardware,
                                      Purpose purpose) {
  const ActivityScope activity("planning the model");
  const TrainerOptions options{.seed = static_cast<std::uint64_t>(recipe.integer("seed")),
                               .precision = hardware.precision,
                               .purpose = purpose,
                               .threads = hardware.loader_threads(),
                               .memory_limit = job.memory_limit,
                               .stand_in = job.stand_in};
  const StoredPlan stored(job, hardware);
  auto trainer = std::make_unique<Trainer>(recipe, task, *job.world, *hardware.device,
                                           hardware.lanes, options);
  require_same_references(job, hardware);
  stored.update();
  const ModelSize& size = trainer->size();
  job.log->info("The model has {:.2f} M parameters and takes {:.0f} MiB on rank 0's device.",
                static_cast<double>(size.parameters) / 1e6, mebibytes(size.total_bytes()));
  if (const std::string how = describe_fitting(size); !how.empty())
    job.log->info("To fit, {}.", how);
  return trainer;
}

Evaluation evaluate_until_stopped(comm::World& world, Trainer& trainer) {
  world.on_poll([] {
    if (stop_requested()) throw Error(ExitCode::run_again, "an evaluation was broken off");
  });
  Evaluation evaluation = trainer.evaluate();
  world.on_poll(nullptr);
  return evaluation;
}

store::Timing gather_timing(comm::World& world, const std::map<std::string, double>& seconds) {
  store::Timing timing;
  for (const auto& [activity, own] : seconds) {
    for (const std::string& text : world.all_gather(std::to_string(own))) {
      timing[activity].push_back(std::stod(text));
    }
  }
  return timing;
}

store::JobRecord describe_job(const Job& job, const Hardware& hardware,
                              const data::Dataset& dataset) {
  store::JobRecord record{.provenance = provenance(job, hardware)};
  record.class_names = dataset.class_names();
  record.provenance.merge(data_facts(job));
  record.provenance["dataset"] = dataset.path().string();
  record.provenance["dataset_hash"] = dataset.hash();
  return record;
}

}  // namespace lockstep::run
