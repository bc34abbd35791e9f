#include <algorithm>
#include <iterator>
#include <map>

#include <fmt/ranges.h>

#include "lockstep/nn/backbone.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/model_keys.hpp"
#include "lockstep/tasks/registry.hpp"

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

std::string default_of(const config::Key& key) {
  if (key.fallback == config::kRequired) return "required";
  return key.fallback == config::kOptional ? "not set" : '`' + key.fallback + '`';
}

/// A line of a Markdown table, as docs/recipes.md holds it.
std::string key_row(const config::Key& key) {
  return fmt::format("| `{}` | {} | {} | {} |\n", key.name, default_of(key),
                     config::expectation(key), key.help);
}

std::vector<std::string> key_rows(const std::vector<config::Key>& keys) {
  std::vector<std::string> rows;
  std::ranges::transform(keys, std::back_inserter(rows), key_row);
  return rows;
}

std::string key_table(const std::string& title, const std::vector<std::string>& rows) {
  return fmt::format("### {}\n\n| Key | Default | Takes | Meaning |\n|---|---|---|---|\n{}", title,
                     fmt::join(rows, ""));
}

/// Each distinct row of these tasks once, filed under the tasks that have it. A key whose default
/// or meaning differs between two tasks makes two rows.
std::map<std::vector<std::string>, std::vector<std::string>> rows_by_owners(
    const std::vector<std::string>& listed) {
  std::vector<std::string> in_order;
  std::map<std::string, std::vector<std::string>> owners;
  for (const std::string& task : listed) {
    for (const std::string& row : key_rows(tasks::task_keys(task))) {
      if (!owners.contains(row)) in_order.push_back(row);
      owners[row].push_back(task);
    }
  }
  std::map<std::vector<std::string>, std::vector<std::string>> rows;
  for (const std::string& row : in_order) rows[owners[row]].push_back(row);
  return rows;
}

std::string backbone_note(const std::map<std::string, std::string>& defaults) {
  if (defaults.empty()) return "";
  std::vector<std::string> items;
  items.reserve(defaults.size());
  for (const auto& [key, value] : defaults) items.push_back(fmt::format("`{}: {}`", key, value));
  return fmt::format("\nHere a backbone's keys default to {}.\n", fmt::join(items, ", "));
}

ExitCode keys(comm::World& world, const Arguments& arguments) {
  const std::vector<std::string> all = tasks::task_names();
  const std::vector<std::string>& listed = arguments.operands.empty() ? all : arguments.operands;
  auto rows = rows_by_owners(listed);

  std::vector<std::string> common = key_rows(run::common_keys());
  std::ranges::copy(rows[all], std::back_inserter(common));
  std::string text = key_table("Every task", common);
  for (const auto& [owners, shared] : rows) {
    if (owners.size() == 1 || owners == all) continue;
    text += '\n' + key_table(fmt::format("Tasks `{}`", fmt::join(owners, "`, `")), shared);
  }
  for (const std::string& task : listed) {
    text += '\n' + key_table("Task `" + task + '`', rows[{task}]);
    text += backbone_note(tasks::task_kind(task).backbone_defaults);
    for (const tasks::FamilyKeys& family : tasks::task_families(task)) {
      const std::string title = fmt::format("Task `{}`, family `{}`", task, family.name);
      text +=
          '\n' + key_table(title, key_rows(family.keys)) + backbone_note(family.backbone_defaults);
    }
  }
  for (const nn::BackboneKind& kind : nn::backbone_kinds()) {
    if (kind.keys.empty()) continue;
    text += '\n' + key_table(fmt::format("Backbone `{}`", fmt::join(kind.names, "`, `")),
                             key_rows(kind.keys));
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
