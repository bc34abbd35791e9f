#include "run/train/resume.hpp"

#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/data/shards/copies.hpp"
#include "lockstep/run/model/loading.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/store/results.hpp"

#include "run/data/data_keys.hpp"

namespace lockstep::run {
namespace {

std::string indented(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += "\n  " + line;
  return text;
}

/// Whether a difference reaches the weights through the learning rate or not at all.
bool is_of_the_schedule(const std::string& difference) {
  constexpr std::array kKeys = {"steps:",     "epochs:",    "checkpoint_every",
                                "eval_every", "target:",    "optimizer.lr:",
                                "schedule.",  "tuned_for.", "patience:"};
  return std::ranges::any_of(kKeys, [&](const char* key) { return difference.starts_with(key); });
}

bool is_of_the_scoring(const std::string& difference) {
  // The last three choose a classifier's metric.
  constexpr std::array kKeys = {
      "eval.", "nms.", "output.", "loss.class_weights:", "sampler.balance:", "model.multi_label:"};
  return !difference.starts_with("eval.batch:") &&
         std::ranges::any_of(kKeys, [&](const char* key) { return difference.starts_with(key); });
}

void add_truths(Hasher& hasher, const data::Annotation& annotation) {
  hasher.add(std::ssize(annotation.objects));
  for (const data::Object& object : annotation.objects) {
    const data::Box& box = object.box;
    hasher.add(fmt::format("{} {} {} {} {} {} {} {} {}", object.label, box.left, box.top, box.width,
                           box.height, object.area, object.crowd, object.difficult,
                           object.dont_care));
    hasher.add(std::as_bytes(std::span(object.polygon)));
  }
}

bool had_the_same_rates(const store::Table& train, const Schedule& schedule) {
  return std::ranges::equal(train.columns.at("lr"), train.steps, {}, {},
                            [&](Index step) { return schedule.learning_rate(step); });
}

std::string fact(const store::Facts& facts, const std::string& name) {
  const auto found = facts.find(name);
  return found == facts.end() ? "(none)" : found->second;
}

/// The hash of the weights that are now under a name that the run has stored; none if they are
/// gone, since the checkpoint has all that is needed. An address is fetched again only if a part of
/// it is hidden: that part may be no token, and choose another file.
std::optional<std::string> hash_under_stored_name(const config::Recipe& recipe,
                                                  const std::string& key, Log& log) {
  const std::string& source = recipe.text(key);
  if (std::error_code ignored; std::filesystem::exists(source, ignored)) {
    return read_weights(recipe, key, log).hash();
  }
  if (without_secrets(source) == source) return std::nullopt;
  try {
    return read_weights(recipe, key, log).hash();
  } catch (const Error& error) {
    if (error.code() == ExitCode::run_again) throw;
    log.info("{} cannot be fetched, and is taken to be what the run started from.", source);
    return std::nullopt;
  }
}

/// Makes `changes` tell whether the weights of `key` have changed, and not whether their name has.
/// Throws BadInput for other starting weights, since a run that has started never loads them.
void compare_weights(const std::string& key, const config::Recipe& earlier,
                     const store::Facts& hashes, const config::Recipe& recipe,
                     std::vector<std::string>& changes, Log& log) {
  if (!takes_weights(recipe, key)) return;
  const std::string& source = recipe.text(key);
  const bool same_name = earlier.has(key) && earlier.text(key) == without_secrets(source);
  std::optional<std::string> hash;
  if (hashes.contains(key)) {
    hash = same_name ? hash_under_stored_name(recipe, key, log)
                     : read_weights(recipe, key, log).hash();
  }
  if (same_name && !hash) return;
  if (hash && *hash == hashes.at(key)) {
    std::erase_if(changes,
                  [&](const std::string& change) { return change.starts_with(key + ':'); });
  } else if (key == kWeightsKey) {
    const std::string other = takes_weights(earlier, key)
                                  ? "is not the run's own " + earlier.text(key)
                                  : "is new to the run";
    throw BadInput(
        "model.weights {} {}, and resuming would not load them.\nTo start from them, add --restart "
        "or choose another --out. To go on, name the weights that the run started from, or add "
        "--set model.weights=none{}.",
        source, same_name ? "holds other weights than when the run started" : other,
        takes_weights(earlier, key) ? " --accept-changes" : "");
  } else if (same_name) {
    changes.push_back(fmt::format("{}: {} holds other weights", key, source));
  }
}

void adopt_classes(store::Checkpoint& checkpoint, const ResumeRequest& job, Log& log) {
  ClassNames& known = checkpoint.environment.class_names;
  const ClassNames& wanted = job.environment.class_names;
  checkpoint.environment.class_ids = job.environment.class_ids;
  if (known == wanted) return;
  ClassRows(*job.recipe).arrange(checkpoint.state, known, wanted);
  // These hold labels or a head in a form of their own, and can start afresh.
  for (const char* group : {"optimizer/memory.", "optimizer/powersgd/", "optimizer/teacher."}) {
    std::erase_if(checkpoint.state,
                  [&](const auto& entry) { return entry.first.starts_with(group); });
  }
  checkpoint.history.per_class.clear();
  checkpoint.history.errors = {};
  log.info("The run's {} classes are matched to the data's {} by name.", known.size(),
           wanted.size());
  known = wanted;
}

std::string hint_on_shards(const store::Checkpoint& checkpoint, const std::filesystem::path& folder,
                           std::string shards) {
  if (checkpoint.training_images.recorded()) {
    return shards.empty() ? ""
                          : "\nTo go on with the same images, give --data its shards: " + shards;
  }
  try {
    if (shards.empty()) {
      shards = store::open_run_file(folder / store::kResultsFile)
                   .attribute<std::string>("provenance", "dataset");
    }
  } catch (const BadInput&) {
    shards = "those that it was trained on";
  }
  return fmt::format(
      "\nLockstep 0.1.0 began this run, and split raw datasets in another way. To go on with the "
      "same splits, give --data its shards: {}",
      shards);
}

}  // namespace

std::string hash_of_scored(const data::Dataset& dataset) {
  const data::Labels labels = dataset.labels();
  Hasher hasher;
  for (const std::string& name : dataset.class_names()) hasher.add(name);
  for (const data::Split& split : dataset.scored()) {
    const std::vector<std::uint64_t> images = split.checksums();
    hasher.add(std::as_bytes(std::span(images)));
    if (labels == data::Labels::boxes || labels == data::Labels::polygons) {
      for (Index i = 0; i < split.size(); ++i) add_truths(hasher, split.annotation(i));
    } else if (split.is_multi_label()) {
      for (Index i = 0; i < split.size(); ++i) hasher.add(dataset.names_of(split.classes_of(i)));
    } else {
      hasher.add(std::as_bytes(split.column("label")));
    }
    if (labels == data::Labels::identities) hasher.add(std::as_bytes(split.column("camera")));
  }
  return hasher.hex();
}

void keep_starting_defaults(config::Recipe& recipe, const config::Recipe& stored) {
  for (const auto& [key, ignored] : tasks::defaults_without_weights(recipe.text("task"))) {
    if (!stored.has(key) || recipe.origin(key) != "default") continue;
    recipe.set({key, {.items = {stored.text(key)}}, stored.origin(key)});
  }
}

std::filesystem::path keep_shards(const Job& job, const std::filesystem::path& run,
                                  const std::string& hash, const std::string& packed_hash) {
  std::error_code missing;
  const std::filesystem::path given = std::filesystem::canonical(job.data, missing);
  try {
    const auto cache =
        data::is_copy(given) ? given.parent_path() : data::cache_folder(job.cache_dir);
    return data::pin_copies(cache, packed_hash, {run, hash});
  } catch (const Error&) {
    return {};  // A user without a home has no cache.
  }
}

Change resume_with_recipe(store::Checkpoint& checkpoint, const std::string& name,
                          const ResumeRequest& job, Log& log) {
  store::History& history = checkpoint.history;
  store::Environment& before = checkpoint.environment;
  const config::Recipe earlier = parse_recipe(history.recipe, "the recipe in " + name);
  auto changes = differences(earlier, *job.recipe);
  for (const char* key : {kWeightsKey, kTeacherKey}) {
    compare_weights(key, earlier, before.weights, *job.recipe, changes, log);
    if (!takes_weights(*job.recipe, key)) before.weights.erase(key);
  }
  history.recipe = job.recipe->yaml();
  const bool new_data = before.dataset_hash != job.environment.dataset_hash;
  const std::string& scored = job.environment.scored_hash;
  const bool new_truths = std::exchange(before.scored_hash, scored) != scored && new_data;
  if (new_data) {
    changes.push_back(
        fmt::format("dataset: {} -> {}", before.dataset_hash, job.environment.dataset_hash));
  } else {
    // The hash covers what these keys lead to, wherever it lies and however it is named.
    std::erase_if(changes, [](const std::string& change) {
      return says_how_data_is_read(change.substr(0, change.find(':')));
    });
  }
  if (changes.empty()) return Change::none;
  if (!job.accept_changes) {
    throw BadInput(
        "{} was trained to step {} with another recipe or dataset:{}\n"
        "Add --accept-changes to go on from there, or --restart to move it aside and start "
        "again, or choose another --out.{}",
        name, history.step, indented(changes),
        new_data ? hint_on_shards(checkpoint, name, job.earlier_shards) : "");
  }
  require_classes(name, before.class_names, job.environment.class_names);
  if (history.step > job.schedule->steps()) {
    throw BadInput(
        "{} is at step {}, beyond this recipe's {} steps. Add --restart instead, or "
        "choose another --out.",
        name, history.step, job.schedule->steps());
  }
  log.info("Accepting changes after step {}:{}", history.step, indented(changes));
  const bool only_schedule = std::ranges::all_of(changes, is_of_the_schedule);
  // Precise BN overwrites the running statistics where training ends.
  const bool calibrates = job.recipe->integer("precise_bn.batches") > 0;
  if (!only_schedule || calibrates || !had_the_same_rates(history.train, *job.schedule)) {
    log.warn("The run is not exact: the new recipe alone would not give these weights.");
    history.exact = false;
  }
  // Scores on different data, or by different rules, cannot be compared.
  if (new_truths || std::ranges::any_of(changes, is_of_the_scoring)) {
    checkpoint.best_score.reset();
    checkpoint.evaluations_since_best = 0;
  }
  before.dataset_hash = job.environment.dataset_hash;
  adopt_classes(checkpoint, job, log);
  return only_schedule ? Change::schedule : Change::substance;
}

void refuse_fall_to_cpu(const store::Checkpoint& checkpoint, const std::string& name,
                        const store::Facts& platform) {
  const store::Facts& before = checkpoint.environment.platform;
  if (!before.contains("CUDA") || platform.contains("CUDA")) return;
  throw BadInput(
      "{} was trained on a GPU ({}), and this job has none. Run it where every rank has one, or "
      "add --device cpu to go on slowly and give up exactness.",
      name, fact(before, "device"));
}

void resume_on_platform(store::Checkpoint& checkpoint, const store::Facts& platform, Log& log) {
  const store::Facts before = std::exchange(checkpoint.environment.platform, platform);
  store::Facts all = before;
  all.insert(platform.begin(), platform.end());
  std::vector<std::string> changes;
  for (const auto& [name, ignored] : all) {
    if (fact(before, name) == fact(platform, name)) continue;
    changes.push_back(fmt::format("{}: {} -> {}", name, fact(before, name), fact(platform, name)));
  }
  if (changes.empty()) return;
  log.warn("The run is not exact: it resumes on another platform.{}", indented(changes));
  checkpoint.history.exact = false;
}

}  // namespace lockstep::run
