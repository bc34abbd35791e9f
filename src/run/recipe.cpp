#include "lockstep/run/recipe.hpp"

#include "lockstep/tasks/task.hpp"

namespace lockstep::run {
namespace {

constexpr double kMaxSteps = 1e9;

void append(std::vector<config::Key>& keys, const std::vector<config::Key>& more) {
  keys.insert(keys.end(), more.begin(), more.end());
}

std::vector<config::Key> schedule_keys() {
  using namespace config;
  return {
      text("schedule.kind", "constant", "How the rate falls.")
          .one_of({"constant", "step", "cosine", "polynomial"}),
      integer("schedule.warmup_steps", kOptional, "Length of the linear warm-up.")
          .at_least(0)
          .instead_of("schedule.warmup_fraction"),
      number("schedule.warmup_fraction", kOptional,
             "The same as a share of all steps, rounded down.")
          .between(0, 1)
          .instead_of("schedule.warmup_steps"),
      number("schedule.warmup_factor", "0", "The share of the rate at which warm-up starts.")
          .between(0, 1),
      integers("schedule.milestones", "[]", "For `step`: the epochs after which the rate drops.")
          .at_least(0),
      number("schedule.gamma", "0.1", "For `step`: the factor of each drop.").above(0),
      number("schedule.final_lr", "0", "For `cosine` and `polynomial`: the rate that it ends at.")
          .at_least(0),
      number("schedule.power", "2", "For `polynomial`: its exponent.").above(0),
  };
}

config::Settings with_key(const config::Settings& settings, const std::string& key) {
  config::Settings found = settings;
  std::erase_if(found, [&](const config::Setting& setting) { return setting.key != key; });
  return found;
}

config::Settings parse_overrides(const std::vector<std::string>& assignments) {
  config::Settings settings;
  settings.reserve(assignments.size());
  for (const std::string& text : assignments) settings.push_back(config::parse_override(text));
  return settings;
}

}  // namespace

std::vector<config::Key> common_keys() {
  using namespace config;
  std::vector<Key> keys = shared_keys();
  keys.front().choices = tasks::task_names();
  append(keys,
         {
             integer("lanes", "auto",
                     "Equal parts of the batch, and so the most ranks that can share it. "
                     "`auto` is the largest divisor of `batch` up to 8.")
                 .at_least(1)
                 .one_of({"auto", "ranks"}),
             integer("steps", kOptional, "Length of training.")
                 .between(1, kMaxSteps)
                 .instead_of("epochs"),
             integer("epochs", kOptional, "The same in epochs, of ⌊images / batch⌋ steps each.")
                 .between(1, 1e6)
                 .instead_of("steps"),
             integer("checkpoint_every", "1000",
                     "Steps between checkpoints; 0 for none but those before evaluations.")
                 .between(0, kMaxSteps),
             integer("eval_every", "0", "Steps between evaluations; 0 for none but the last.")
                 .between(0, kMaxSteps),
             number("target", kOptional,
                    "Training ends at the first evaluation that scores this: top1, or the mean of "
                    "rank1 and mAP.")
                 .between(0, 1),
             text("precision", "auto", "Of activations. `auto` is the device's fastest.")
                 .one_of({"auto", "fp32", "bf16", "fp16"}),
             text("model.weights", "none",
                  "Weights to start from: a file, a Hugging Face name, or `none`."),
             number("optimizer.lr", "0.001", "The learning rate, before the schedule.").at_least(0),
         });
  append(keys, schedule_keys());
  return keys;
}

config::Recipe resolve_recipe(const config::Settings& settings, const config::Settings& overrides) {
  std::vector<config::Key> keys = common_keys();
  const config::Recipe head(keys, with_key(settings, "task"), with_key(overrides, "task"));
  append(keys, tasks::task_keys(head.text("task")));
  return {keys, settings, overrides};
}

config::Recipe parse_recipe(const std::string& yaml, const std::string& source,
                            const std::vector<std::string>& overrides) {
  return resolve_recipe(config::parse_yaml(yaml, source), parse_overrides(overrides));
}

}  // namespace lockstep::run
