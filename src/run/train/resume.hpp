#pragma once

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/store/checkpoint.hpp"

#include "run/recipe/schedule.hpp"

namespace lockstep::run {

/// The job that wants to go on from a checkpoint.
struct ResumeRequest {
  const config::Recipe* recipe = nullptr;
  const Schedule* schedule = nullptr;
  store::Environment environment;
  bool accept_changes = false;
  /// The cache's copy of the checkpoint's dataset, if it has one.
  std::filesystem::path earlier_shards;
};

enum class Change {
  none,
  /// A change only to length, rates or intervals.
  schedule,
  /// A change to something that an evaluation may depend on.
  substance,
};

/// For Environment::scored_hash.
std::string hash_of_scored(const data::Dataset& dataset);

/// Some defaults depend on whether a run starts from weights. Gives `recipe` those of the run's
/// `stored` one, since a run starts only once.
void keep_starting_defaults(config::Recipe& recipe, const config::Recipe& stored);

/// Has the job's cache keep the shards whose hash is `packed_hash`, for as long as `run` is
/// unfinished and on the dataset `hash`. Returns their folder, which is empty if they are not the
/// cache's.
std::filesystem::path keep_shards(const Job& job, const std::filesystem::path& run,
                                  const std::string& hash, const std::string& packed_hash);

/// Gives the checkpoint of run `name` the recipe of the `job` that resumes it. Throws BadInput,
/// showing the difference, for changes to recipe or dataset that are not accepted, and for new
/// classes or starting weights.
Change resume_with_recipe(store::Checkpoint& checkpoint, const std::string& name,
                          const ResumeRequest& job, Log& log);

/// For a job that left the device open. Throws BadInput if the checkpoint's was a GPU and the job's
/// `platform` is not.
void refuse_fall_to_cpu(const store::Checkpoint& checkpoint, const std::string& name,
                        const store::Facts& platform);

/// Gives the checkpoint the `platform` of the job that resumes it. A change costs only exactness.
void resume_on_platform(store::Checkpoint& checkpoint, const store::Facts& platform, Log& log);

}  // namespace lockstep::run
