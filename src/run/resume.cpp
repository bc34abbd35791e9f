#include "run/resume.hpp"

#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/run/recipe.hpp"

namespace lockstep::run {
namespace {

std::string indented(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += "\n  " + line;
  return text;
}

/// Whether a difference reaches the weights through the learning rate or not at all.
bool is_of_the_schedule(const std::string& difference) {
  constexpr std::array kKeys = {"steps:",  "epochs:",       "checkpoint_every", "eval_every",
                                "target:", "optimizer.lr:", "schedule.",        "tuned_for."};
  return std::ranges::any_of(kKeys, [&](const char* key) { return difference.starts_with(key); });
}

bool is_of_the_scoring(const std::string& difference) {
  return difference.starts_with("eval.") || difference.starts_with("nms.");
}

bool had_the_same_rates(const Table& train, const Schedule& schedule) {
  return std::ranges::equal(train.columns.at("lr"), train.steps, {}, {},
                            [&](Index step) { return schedule.learning_rate(step); });
}

std::string fact(const Facts& facts, const std::string& name) {
  const auto found = facts.find(name);
  return found == facts.end() ? "(none)" : found->second;
}

}  // namespace

Change adopt_recipe(Checkpoint& checkpoint, const std::string& name, const Successor& job,
                    Log& log) {
  History& history = checkpoint.history;
  Circumstances& before = checkpoint.circumstances;
  auto changes = differences(parse_recipe(history.recipe, "the recipe in " + name), *job.recipe);
  const bool new_data = before.dataset_hash != job.circumstances.dataset_hash;
  if (new_data) {
    changes.push_back(
        fmt::format("dataset: {} -> {}", before.dataset_hash, job.circumstances.dataset_hash));
  }
  if (changes.empty()) return Change::none;
  if (!job.accept_changes) {
    throw BadInput(
        "{} was trained to step {} with another recipe or dataset:{}\n"
        "Add --accept-changes to go on from there, or --restart to move it aside and start "
        "again, or choose another --out.",
        name, history.step, indented(changes));
  }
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
  if (new_data || std::ranges::any_of(changes, is_of_the_scoring)) checkpoint.best_score.reset();
  history.recipe = job.recipe->yaml();
  before.dataset_hash = job.circumstances.dataset_hash;
  before.class_names = job.circumstances.class_names;
  before.class_ids = job.circumstances.class_ids;
  return only_schedule ? Change::schedule : Change::substance;
}

void adopt_platform(Checkpoint& checkpoint, const Facts& platform, Log& log) {
  const Facts before = std::exchange(checkpoint.circumstances.platform, platform);
  Facts all = before;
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
