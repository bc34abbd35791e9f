#include "lockstep/run/train.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/run/data/held_out.hpp"
#include "lockstep/run/data/image_bits.hpp"
#include "lockstep/run/job/process.hpp"
#include "lockstep/run/job/session.hpp"
#include "lockstep/run/model/loading.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"
#include "lockstep/run/recipe/shipped_recipes.hpp"
#include "lockstep/store/file_kinds.hpp"

#include "run/data/image_caching.hpp"
#include "run/data/run_data.hpp"
#include "run/model/anchors.hpp"
#include "run/model/run_model.hpp"
#include "run/perf/mlperf.hpp"
#include "run/perf/profiler.hpp"
#include "run/perf/step_timer.hpp"
#include "run/recipe/idle_settings.hpp"
#include "run/recipe/schedule_warnings.hpp"
#include "run/recipe/stored_limits.hpp"
#include "run/train/final_test.hpp"
#include "run/train/loop.hpp"
#include "run/train/resume.hpp"
#include "run/train/run_files.hpp"
#include "run/train/training_log.hpp"

namespace lockstep::run {
namespace {

std::unique_ptr<RunFolder> lease_folder(const Job& job, const std::filesystem::path& path) {
  const ActivityScope activity("claiming the run's folder");
  std::unique_ptr<RunFolder> folder;
  do_on_root(*job.world, [&] { folder = std::make_unique<RunFolder>(path, *job.log); });
  return folder;
}

struct StopWords {
  /// For results.h5.
  const char* cause = "";
  const char* why = "";
};

StopWords words_for(Ending ending) {
  if (ending == Ending::signalled) return {.cause = "signal", .why = ", on a signal"};
  if (ending == Ending::out_of_time)
    return {.cause = "time limit", .why = ", before the time limit"};
  return {.cause = "--stop-after"};
}

/// The options that a command must lose to go on with the run that it stopped.
std::string options_to_drop(Ending ending, bool restart) {
  if (ending != Ending::stopped) return restart ? " without --restart" : "";
  return restart ? " without --stop-after and --restart" : " without --stop-after";
}

/// What rank 0 finds in the folder, and tells the others.
struct Start {
  Position position;
  bool resumes = false;
  bool has_work = true;
  /// Whether more than the schedule differs from the checkpoint's recipe.
  bool changed = false;
};

/// One `train` command. Whatever can be refused is refused before the folder is written to.
class Training {
 public:
  Training(const Job& job, const TrainOptions& options, config::Recipe recipe)
      : job_(&job),
        options_(&options),
        mlperf_(job.world->is_root() ? options.mlperf_log : ""),
        recipe_(std::move(recipe)),
        hardware_(choose_hardware(job, recipe_)),
        folder_(lease_folder(job, options.out)),
        found_(read_checkpoint()),
        dataset_(open_data()),
        task_(tasks::make_task(recipe_, {std::ssize(dataset_.class_names()), &dataset_})),
        feed_(task_->training_feed()),
        schedule_(recipe_, images()) {
    follow_image_bits(dataset_, recipe_, log());
    task_->check_evaluation();
    test_ = FinalTest::of(job, recipe_, dataset_);
  }
  /// The folder is leased first, but its report draws on the task and the feed.
  ~Training() { folder_.reset(); }

  ExitCode run() {
    Start start;
    do_on_root(*job_->world, [&] { start = find_start(); });
    job_->world->broadcast(std::as_writable_bytes(std::span(&start, 1)));
    if (!start.has_work) return ExitCode::done;

    auto trainer = make_trainer(*job_, recipe_, *task_, hardware_);
    initialise(*trainer, start);
    start_image_cache(*job_, dataset_, hardware_, trainer->size());
    try {
      begin(start);
      const Ending ending = run_loop(*trainer, start.position);
      trainer.reset();
      report_image_cache(*job_, dataset_);
      if (test_ && ending == Ending::finished) test_->run(hardware_, folder_.get());
      do_on_root(*job_->world, [&] { end(ending); });
      const bool as_asked = ending == Ending::finished || ending == Ending::stopped;
      return as_asked ? ExitCode::done : ExitCode::run_again;
    } catch (const std::exception& error) {
      const Error agreed = job_->world->fail(error);
      if (agreed.code() == ExitCode::run_again) return end_within_evaluation();
      if (folder_) folder_->end_in_failure(agreed.what());
      throw;
    }
  }

 private:
  std::optional<store::Checkpoint> read_checkpoint() const {
    const ActivityScope activity("reading the checkpoint");
    std::optional<store::Checkpoint> found;
    if (!options_->restart) do_on_root(*job_->world, [&] { found = folder_->read_checkpoint(); });
    return found;
  }

  /// Unless changes are accepted, a run goes on with the limits and the images that it began with.
  data::Dataset open_data() {
    comm::World& world = *job_->world;
    const std::string yaml = world.broadcast(found_ ? found_->history.recipe : "");
    if (yaml.empty()) {
      data::Dataset dataset = open_dataset(*job_, recipe_);
      adopt_image_bits(recipe_, dataset.image_bits());
      choose_anchors(*job_, recipe_, dataset);
      return dataset;
    }
    const config::Recipe stored = parse_recipe(yaml, "the recipe in " + name());
    keep_starting_defaults(recipe_, stored);
    keep_anchors(recipe_, stored);
    if (stored.has(kImageBitsKey)) adopt_image_bits(recipe_, image_bits_of(stored));
    const std::string hash = world.broadcast(found_ ? found_->environment.dataset_hash : "");
    // Before a new pack can displace them: the run may have moved since it pinned them.
    do_on_root(world, [&] { earlier_shards_ = keep_shards(*job_, options_->out, hash, hash); });
    if (options_->accept_changes) return open_dataset(*job_, recipe_);
    keep_stored_limits(recipe_, stored, log());
    return for_training(open_packed(*job_, recipe_, &stored), recipe_, log(), hash);
  }

  Ending run_loop(Trainer& trainer, const Position& start) {
    const Loop::Parts parts{job_,        &recipe_, &hardware_,    &schedule_, task_.get(),
                            feed_.get(), &trainer, folder_.get(), scored_};
    Profiler profiler(*job_, hardware_, *task_, options_->profile ? options_->out : "");
    StepTimer timer(*job_, trainer, hardware_.lanes, recipe_, folder_.get());
    TrainingLog training_log(parts, dataset_);
    std::vector<Observer*> observers{&mlperf_, &profiler, &timer};
    if (folder_) observers.push_back(&training_log);
    return Loop(parts, start, *options_, std::move(observers)).run();
  }

  /// `earlier` are the images that the model had trained on before this job.
  void note_training_images(store::TrainingImages earlier) {
    origin_.training_images = with_images_of(dataset_.split("train"), std::move(earlier));
    scored_ = scored_images(dataset_, origin_.training_images);
  }

  Start find_start() {
    refuse_own_weights();
    const store::Environment now{.dataset_hash = dataset_.hash(),
                                 .class_names = dataset_.class_names(),
                                 .platform = hardware_.platform,
                                 .class_ids = dataset_.class_ids(),
                                 .scored_hash = hash_of_scored(dataset_)};
    if (!found_) {
      check_settings();
      origin_.history.exact = hardware_.exact;
      origin_.history.recipe = recipe_.yaml();
      origin_.environment = now;
      note_training_images({});
      return {};
    }
    origin_ = *std::exchange(found_, {});
    const bool unlabelled =
        !origin_.training_images.recorded() && !origin_.history.eval.steps.empty();
    store::TrainingImages earlier = training_images_of(origin_, dataset_);
    const Change change = resume_with_recipe(
        origin_, name(), {&recipe_, &schedule_, now, options_->accept_changes, earlier_shards_},
        log());
    // A run that goes on as it was is not held to rules that it started without.
    if (change != Change::none) check_settings();
    note_training_images(std::move(earlier));
    store::History& history = origin_.history;
    // So that scores which Lockstep 0.1.0 stored are labelled too.
    if (unlabelled && change == Change::none) history.scored = scored_;
    Position position{.step = history.step};
    position.owes_ending = change != Change::none && history.step == schedule_.steps() &&
                           (recipe_.has("swa.start") || recipe_.integer("precise_bn.batches") > 0);
    position.evaluated =
        history.eval.ends_at(history.step) && change != Change::substance && !position.owes_ending;
    position.at_target =
        position.evaluated && schedule_.reaches_target(task_->score(history.eval.last_row()));
    position.out_of_patience =
        position.evaluated && schedule_.exhausts_patience(origin_.evaluations_since_best);
    if (change == Change::none && report_if_idle(position)) return {.has_work = false};
    if (!job_->backend) refuse_fall_to_cpu(origin_, name(), now.platform);
    resume_on_platform(origin_, now.platform, log());
    history.exact = history.exact && hardware_.exact;
    return {.position = position, .resumes = true, .changed = change == Change::substance};
  }

  std::string stored_text(const char* key) const {
    const config::Recipe stored =
        parse_recipe(found_.value().history.recipe, "the recipe in " + name());
    return stored.has(key) ? stored.text(key) : "";
  }

  /// Refuses weights from the run's own folder: their name would soon mean other weights, so the
  /// command could not resume the run.
  void refuse_own_weights() const {
    for (const char* key : {kWeightsKey, kTeacherKey}) {
      if (!takes_weights(recipe_, key) || !is_model_of_run(recipe_.text(key), options_->out))
        continue;
      // The run that `prune` writes names itself, and is only ever resumed.
      if (found_ && stored_text(key) == recipe_.text(key)) continue;
      throw BadInput(
          "{} {} belongs to the run {}, which would replace it. To start from it, choose another "
          "--out, or name a copy that lies elsewhere. To go on with the run, give {} as it began.",
          key, recipe_.text(key), name(), key);
    }
  }

  void check_settings() const {
    refuse_idle_milestones(recipe_);
    refuse_late_settings(recipe_, schedule_);
    refuse_unfit_schedule(recipe_, schedule_);
    for (const std::string& sentence : check_idle_settings(recipe_)) log().info("{}", sentence);
  }

  bool report_if_idle(const Position& at) const {
    if (at.ends(schedule_) &&
        store::results_are_done(options_->out / store::kResultsFile, at.step)) {
      log().info("{}", describe_models(options_->out, origin_.history));
      log().info("{} is already done: step {}  {}  fingerprint {}", name(), at.step,
                 to_string(origin_.history.eval.last_row(), scored_), origin_.history.fingerprint);
      return true;
    }
    if (!options_->stop_after || at.step < *options_->stop_after) return false;
    log().info("{} is already at step {}, so --stop-after leaves nothing to do.", name(), at.step);
    return true;
  }

  void initialise(Trainer& trainer, const Start& start) {
    const ActivityScope activity("loading the weights");
    if (start.resumes) {
      NamedTensors state = std::exchange(origin_.state, {});
      broadcast(*job_->world, state);
      try {
        trainer.restore(std::move(state));
      } catch (const BadInput& error) {
        throw BadInput(
            "The checkpoint in {} does not fit this recipe and dataset: {}\nAdd --restart "
            "instead, or choose another --out.",
            name(), error.what());
      }
    } else if (takes_weights(recipe_, kWeightsKey)) {
      Weights weights = take_weights(kWeightsKey);
      do_on_root(*job_->world,
                 [&] { note_training_images(training_images_of(weights, dataset_)); });
      load_weights(recipe_, std::move(weights), dataset_.class_names(), Loading::to_train, trainer,
                   log());
    }
    // A run that resumes unchanged has its teacher from the checkpoint.
    if (takes_weights(recipe_, kTeacherKey) && (start.position.step == 0 || start.changed)) {
      load_teacher(recipe_, take_weights(kTeacherKey), dataset_.class_names(), trainer, log());
    }
  }

  /// Collective. From now on the run knows the weights of `key` by their content.
  Weights take_weights(const std::string& key) {
    Weights weights = share_weights(*job_, recipe_, key);
    if (job_->world->is_root()) origin_.environment.weights[key] = weights.hash();
    return weights;
  }

  void begin(const Start& start) {
    store::JobRecord record = describe_job(*job_, hardware_, dataset_);
    record.steps = schedule_.steps();
    do_on_root(*job_->world, [&] {
      keep_shards(*job_, options_->out, dataset_.hash(), data::Dataset(dataset_.path()).hash());
      mlperf_.start_run(
          {&recipe_, &schedule_, &dataset_, &record.provenance, start.position.step, &log()});
      folder_->begin(std::move(origin_), std::move(record), options_->restart, task_.get(),
                     feed_.get());
    });
    log().info("Training {} on {} images of {} class{}: {}, {} to an epoch.", name(), images(),
               dataset_.class_names().size(), dataset_.class_names().size() == 1 ? "" : "es",
               counted(schedule_.steps(), "step"), schedule_.steps_per_epoch());
    log().info("{} is chosen on {}.{}", store::kBestFile, to_string(scored_),
               test_ ? " It is scored on test once, at the end." : "");
    warn_of_training_images(scored_, log());
    for (const std::string& note : task_->notes()) log().info("{}", note);
    log().info("{}", explain_schedule(recipe_, schedule_, images()));
    for (const std::string& doubt : schedule_warnings(recipe_, schedule_, images())) {
      log().warn("{}", doubt);
    }
    if (start.resumes) log().info("Resuming after step {}.", start.position.step);
  }

  void end(Ending ending) {
    const ActivityScope activity("recording the end of the job");
    if (ending == Ending::finished) {
      folder_->end(store::Status::done);
      log().info("{}", describe_models(options_->out, folder_->history()));
      log().info("Done after {}. Fingerprint {}", counted(folder_->step(), "step"),
                 folder_->fingerprint());
      return;
    }
    const StopWords words = words_for(ending);
    folder_->end(store::Status::stopped, words.cause);
    log().info("{}", describe_models(options_->out, folder_->history()));
    log().info(
        "Saved and stopped after step {}{}. Fingerprint {}\nTo go on, run the command again{}.",
        folder_->step(), words.why, folder_->fingerprint(),
        options_to_drop(ending, options_->restart));
  }

  /// The ranks no longer communicate, so a failure to save is for rank 0 alone to tell.
  ExitCode end_within_evaluation() {
    if (!folder_) return ExitCode::run_again;
    try {
      log().info("Broke off the evaluation, which will be made on resuming.");
      end(seconds_until_stop() > 0 ? Ending::signalled : Ending::out_of_time);
      return ExitCode::run_again;
    } catch (const std::exception& error) {
      log().warn("{}", error.what());
      folder_->end_in_failure(error.what());
      return ExitCode::failure;
    }
  }

  std::string name() const { return options_->out.string(); }
  Log& log() const { return *job_->log; }
  Index images() const { return dataset_.split("train").size() - task_->unused_images(); }

  const Job* job_;
  const TrainOptions* options_;
  MlperfLog mlperf_;
  config::Recipe recipe_;
  Hardware hardware_;
  /// Null but on rank 0.
  std::unique_ptr<RunFolder> folder_;
  /// On rank 0, the checkpoint to resume from, until `find_start` takes it.
  std::optional<store::Checkpoint> found_;
  /// On rank 0, the cache's copy of that checkpoint's dataset, if it has one.
  std::filesystem::path earlier_shards_;
  data::Dataset dataset_;
  std::unique_ptr<tasks::Task> task_;
  std::unique_ptr<data::Feed> feed_;
  Schedule schedule_;
  /// May be null.
  std::unique_ptr<FinalTest> test_;
  /// On rank 0, what the job starts from, and what its evaluations are of.
  store::Checkpoint origin_;
  store::Scored scored_;
};

/// Collective. Whether the command names a run in the place of a recipe.
bool names_run(const Job& job, const TrainOptions& options) {
  bool found = false;
  do_on_root(*job.world, [&] {
    const std::filesystem::path& name = options.recipe;
    // With --out, a recipe of the program's comes before a folder of the same name.
    found = store::holds_run(name) && (options.out.empty() || find_recipe(name) == name);
    std::error_code absent;
    if (!found || options.out.empty() || std::filesystem::equivalent(name, options.out, absent))
      return;
    throw BadInput(
        "{0} is a run, which goes on in its own folder: leave out --out. For a new run, name {1} "
        "as "
        "the recipe, and to start from this one's model, add --set model.weights={0}.",
        name.string(), (name / kRecipeFile).string());
  });
  return job.world->any(found);
}

}  // namespace

ExitCode train(const Job& job, const TrainOptions& options) {
  job.log->record(job.command_line);
  set_time_limit(job, options.time_limit);
  TrainOptions completed = options;
  const bool of_run = names_run(job, options);
  if (of_run) {
    completed.out = options.recipe;
    // No recipe of the program's ends in a slash.
    completed.recipe /= "";
  }
  const RecipeFile file =
      open_recipe(of_run ? with_data_of_run(job, completed.out) : job, completed.recipe,
                  Use::training, options.restart ? std::nullopt : std::optional(completed.out));
  if (completed.out.empty()) completed.out = file.out;
  if (completed.out.empty()) throw BadInput("--out RUN is missing.");
  return Training(file.job, completed, file.recipe).run();
}

}  // namespace lockstep::run
