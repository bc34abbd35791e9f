#include "run/train/final_test.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/run/data/held_out.hpp"
#include "lockstep/run/model/weights.hpp"

namespace lockstep::run {

std::unique_ptr<FinalTest> FinalTest::of(const Job& job, const config::Recipe& recipe,
                                         const data::Dataset& dataset) {
  if (!dataset.has("test") || dataset.scored_name() == "test") return nullptr;
  const data::Dataset apart = dataset.with_independent_test();
  if (!apart.has("test")) {
    job.log->info("The test split will not be scored: all its images are in {} too.",
                  dataset.scored_name());
    return nullptr;
  }
  if (const Index shared = dataset.split("test").size() - apart.split("test").size(); shared > 0) {
    job.log->info("Test images that are in {} too, and so left out of the final test: {}.",
                  dataset.scored_name(), shared);
  }
  auto test = std::make_unique<FinalTest>(job, recipe, apart);
  try {
    test->task_->check_evaluation();
  } catch (const BadInput& fault) {
    // Benchmarks often keep the labels of their test images to themselves.
    job.log->info("The test split will not be scored: {}.", fault.what());
    return nullptr;
  }
  return test;
}

FinalTest::FinalTest(const Job& job, const config::Recipe& recipe, const data::Dataset& dataset)
    : job_(&job),
      recipe_(&recipe),
      dataset_(dataset.scoring("test")),
      task_(tasks::make_task(recipe, {std::ssize(dataset_.class_names()), &dataset_})) {}

void FinalTest::run(const Hardware& hardware, RunFolder* folder) const {
  const ActivityScope activity("scoring the test split");
  comm::World& world = *job_->world;
  store::Checkpoint best;
  do_on_root(world, [&] {
    folder->finish_saving();
    const bool has_best = std::filesystem::exists(folder->path() / store::kBestFile);
    best = store::Checkpoint::read(folder->path() /
                                   (has_best ? store::kBestFile : store::kCheckpointFile));
    std::erase_if(best.state, [](const auto& entry) { return !entry.first.starts_with("model/"); });
    job_->log->info("Scoring the test split with the model of step {}.", best.history.step);
  });
  broadcast(world, best.state);
  Log quiet;
  Job job = *job_;
  job.log = &quiet;
  const auto trainer = make_trainer(job, *recipe_, *task_, hardware, Purpose::evaluation);
  trainer->restore(std::move(best.state));
  const tasks::Metrics metrics = evaluate_until_stopped(world, *trainer).metrics;
  do_on_root(world, [&] {
    const store::Scored tested = scored_images(dataset_, folder->training_images());
    folder->record_test(best.history.step, metrics, tested);
    job_->log->info("step {}  {}", best.history.step, to_string(metrics, tested));
  });
}

}  // namespace lockstep::run
