#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/config/settings.hpp"

#include "report/sections.hpp"

namespace lockstep::report {
namespace {

Html record_of(const ReportedRun& run) {
  store::Facts facts = run.job.provenance;
  facts["fingerprint"] = run.history.fingerprint;
  Html list;
  for (const auto& [name, value] : facts) {
    if (!value.empty()) list += html("<dt>{}<dd>{}\n", name, value);
  }
  return division("charts",
                  html(R"(<pre class="card scroll">{}</pre><dl class="card scroll">{}</dl>)",
                       run.history.recipe, list));
}

}  // namespace

std::map<std::string, std::string> recipe_of(const ReportedRun& run) {
  std::map<std::string, std::string> values;
  if (run.history.recipe.empty()) return values;
  for (const config::Setting& setting :
       config::parse_yaml(run.history.recipe, "the recipe in " + run.name)) {
    const std::string items = fmt::format("{}", fmt::join(setting.value.items, ", "));
    values[setting.key] = setting.value.list ? '[' + items + ']' : items;
  }
  return values;
}

Html recipe_differences(Runs runs) {
  if (runs.size() == 1) return {};
  std::vector<std::map<std::string, std::string>> recipes;
  std::set<std::string> keys;
  Html headings = html("<th>Key");
  for (const ReportedRun& run : runs) {
    headings += html("<th>{}", keyed(recipes.size(), run.name));
    recipes.push_back(recipe_of(run));
    recipes.back()["(dataset)"] = run.fact("dataset_hash").substr(0, 8);
    for (const auto& [key, ignored] : recipes.back()) keys.insert(key);
  }
  Html rows;
  for (const std::string& key : keys) {
    Html cells;
    std::set<std::string> values;
    for (const auto& recipe : recipes) {
      const std::string value = recipe.contains(key) ? recipe.at(key) : "(not set)";
      values.insert(value);
      cells += html(R"(<td><code class="value">{}</code>)", value);
    }
    if (values.size() > 1) rows += html("<tr><th><code>{}</code>{}\n", key, cells);
  }
  return rows.empty() ? remark("None: the recipes and datasets are the same.")
                      : table(headings, rows);
}

Html recipe_and_provenance(Runs runs) {
  if (runs.size() == 1) return record_of(runs[0]);
  Html all;
  for (const ReportedRun& run : runs) all += folded(run.name, record_of(run));
  return all;
}

}  // namespace lockstep::report
