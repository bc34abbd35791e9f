#pragma once

#include <memory>
#include <optional>

#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/model/trainer.hpp"
#include "lockstep/store/results.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {

/// Collective. Rank 0 packs the job's data if it is raw, and each host stages it if the job asks.
/// `stored` is the recipe of the run that the job resumes.
data::Dataset open_packed(const Job& job, const config::Recipe& recipe,
                          const config::Recipe* stored = nullptr);
/// Collective. The dataset of `open_packed` as a new run takes it: see `for_training`.
data::Dataset open_dataset(const Job& job, const config::Recipe& recipe);

Index evaluation_images(const data::Dataset& dataset);

/// Without a dataset, the task's usual one stands in.
tasks::Problem problem_for(const config::Recipe& recipe,
                           const std::optional<data::Dataset>& dataset);

/// Collective. Says how large the model is.
std::unique_ptr<Trainer> make_trainer(const Job& job, const config::Recipe& recipe,
                                      const tasks::Task& task, const Hardware& hardware,
                                      Purpose purpose = Purpose::training);

/// Collective. An evaluation may outlast the scheduler's warning, so a request to stop breaks it
/// off with an Error of code `run_again`.
Evaluation evaluate_until_stopped(comm::World& world, Trainer& trainer);

/// Collective. From this rank's seconds in each activity; all ranks name the same activities.
store::Timing gather_timing(comm::World& world, const std::map<std::string, double>& seconds);

/// Collective. A record of a job that is running.
store::JobRecord describe_job(const Job& job, const Hardware& hardware,
                              const data::Dataset& dataset);

}  // namespace lockstep::run
