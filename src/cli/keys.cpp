#include <fmt/ranges.h>

#include "lockstep/run/recipe.hpp"
#include "lockstep/tasks/families.hpp"
#include "lockstep/tasks/task.hpp"

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

std::string default_of(const config::Key& key) {
  if (key.fallback == config::kRequired) return "required";
  return key.fallback == config::kOptional ? "not set" : '`' + key.fallback + '`';
}

/// In Markdown, as docs/recipes.md holds it.
std::string table(const std::string& title, const std::vector<config::Key>& keys) {
  std::string text =
      fmt::format("### {}\n\n| Key | Default | Takes | Meaning |\n|---|---|---|---|\n", title);
  for (const config::Key& key : keys) {
    text += fmt::format("| `{}` | {} | {} | {} |\n", key.name, default_of(key),
                        config::expectation(key), key.help);
  }
  return text;
}

ExitCode keys(comm::World& world, const Arguments& arguments) {
  std::string text = table("Every task", run::common_keys());
  for (const std::string& task :
       arguments.operands.empty() ? tasks::task_names() : arguments.operands) {
    text += '\n' + table("Task `" + task + '`', tasks::task_keys(task));
    for (const tasks::FamilyKeys& family : tasks::task_families(task)) {
      const std::string title = fmt::format("Task `{}`, family `{}`: `model.backbone` is `{}`",
                                            task, family.name, fmt::join(family.backbones, "`, `"));
      text += '\n' + table(title, family.keys);
    }
  }
  print(world, text);
  return ExitCode::done;
}

}  // namespace

Command keys_command() {
  return {
      .name = "keys",
      .summary = "List the keys of a recipe, with their defaults.",
      .operands = {"[TASK]"},
      .example = "lockstep keys reid",
      .run = keys,
  };
}

}  // namespace lockstep::cli
