#include <algorithm>
#include <cmath>
#include <set>

#include "report/chart.hpp"
#include "report/sections.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t kMostHeadlines = 3;

std::set<std::string> columns_of(Runs runs, store::Table store::History::* member) {
  std::set<std::string> names;
  for (const ReportedRun& run : runs) {
    const store::Table& table = run.history.*member;
    if (table.steps.empty()) continue;
    for (const auto& [name, ignored] : table.columns) names.insert(name);
  }
  return names;
}

Html curve(Runs runs, store::Table store::History::* member, const std::string& column,
           Chart chart) {
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const store::Table& table = runs[i].history.*member;
    const auto found = table.columns.find(column);
    if (found == table.columns.end() || table.steps.empty()) continue;
    chart.series.push_back({label(runs, i), i, downsample(table.steps, found->second)});
  }
  if (runs.size() == 1) chart.note = figure(last_value(runs[0].history.*member, column));
  return draw(chart);
}

Html metric_table(Runs runs, const std::set<std::string>& metrics) {
  if (runs.size() == 1) {
    Html cells;
    for (const std::string& metric : metrics) {
      cells += tile(metric, fraction(last_value(runs[0].history.eval, metric)), {});
    }
    return division("tiles minor", cells);
  }
  Html headings = html("<th>Metric");
  for (std::size_t i = 0; i < runs.size(); ++i) {
    headings += html(R"(<th class="n">{})", keyed(i, runs[i].name));
  }
  Html rows;
  for (const std::string& metric : metrics) {
    rows += html("<tr><th>{}", metric);
    for (const ReportedRun& run : runs) {
      rows += html(R"(<td class="n">{})", fraction(last_value(run.history.eval, metric)));
    }
  }
  return table(headings, rows);
}

}  // namespace

double last_value(const store::Table& table, const std::string& column) {
  const auto found = table.columns.find(column);
  return found == table.columns.end() || found->second.empty() ? NAN : found->second.back();
}

std::vector<std::string> headline_metrics(Runs runs) {
  std::set<std::string> names;
  for (const ReportedRun& run : runs) {
    const auto& per_class = run.history.per_class;
    std::set<std::string> own = columns_of({&run, 1}, &store::History::eval);
    if (!per_class.empty() && own.size() > kMostHeadlines) {
      std::erase_if(own, [&](const std::string& name) { return !per_class.contains(name); });
    }
    std::copy_n(own.begin(), std::min(own.size(), kMostHeadlines),
                std::inserter(names, names.end()));
  }
  return {names.begin(), names.end()};
}

Html training_curves(Runs runs) {
  using enum Chart::Scale;
  Html main = curve(runs, &store::History::train, "loss", {.title = "Loss", .scale = logarithmic});
  main += curve(runs, &store::History::train, "lr", {.title = "Learning rate", .scale = from_zero});
  Html terms;
  for (const std::string& column : columns_of(runs, &store::History::train)) {
    if (!column.starts_with(store::kLossTermPrefix)) continue;
    const std::string title = "Loss: " + column.substr(column.find('_') + 1);
    terms += curve(runs, &store::History::train, column, {.title = title, .scale = logarithmic});
  }
  const bool thinned = std::ranges::any_of(runs, [](const ReportedRun& run) {
    return std::ssize(run.history.train.steps) > kMostPoints;
  });
  return html("{}{}{}",
              thinned ? remark("A line is the mean of neighbouring steps, and its shadow spans "
                               "their least and greatest values.")
                      : Html(),
              division("charts", main), division("charts small", terms));
}

Html metric_curves(Runs runs) {
  const std::set<std::string> metrics = columns_of(runs, &store::History::eval);
  const auto has_curve = [](const ReportedRun& run) { return run.history.eval.steps.size() > 1; };
  if (std::ranges::none_of(runs, has_curve)) return metric_table(runs, metrics);

  const std::vector<std::string> headlines = headline_metrics(runs);
  Html first;
  Html others;
  for (const std::string& metric : metrics) {
    (std::ranges::binary_search(headlines, metric) ? first : others) +=
        curve(runs, &store::History::eval, metric, {.title = metric});
  }
  return html("{}{}", division(headlines.size() > 2 ? "charts small" : "charts", first),
              folded("More metrics", division("charts small", others)));
}

}  // namespace lockstep::report
