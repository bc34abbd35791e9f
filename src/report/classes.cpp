#include <algorithm>
#include <cmath>
#include <numeric>

#include "report/chart.hpp"
#include "report/sections.hpp"

namespace lockstep::report {
namespace {

constexpr Index kMostRowsUnfolded = 24;
constexpr Index kExtremesShown = 8;

/// One figure of each class: a metric of the one run, or one run's metric.
struct Column {
  std::string name;
  std::size_t colour = 0;
  const std::vector<double>* values = nullptr;

  double at(Index row) const { return row < std::ssize(*values) ? (*values)[row] : NAN; }
};

struct Figures {
  std::string metric;
  const std::vector<std::string>* classes = nullptr;
  std::vector<Column> columns;
};

/// The classes that have a figure, from the best to the worst.
std::vector<Index> ranking(const Column& column, Index classes) {
  std::vector<Index> rows(classes);
  std::iota(rows.begin(), rows.end(), 0);
  std::erase_if(rows, [&](Index row) { return !std::isfinite(column.at(row)); });
  std::ranges::stable_sort(rows, std::greater(), [&](Index row) { return column.at(row); });
  return rows;
}

Html class_table(const Figures& figures, const char* heading, std::span<const Index> order) {
  Html headings = html("<th>{}", heading);
  for (const Column& column : figures.columns) {
    headings += html("<th>{}", keyed(column.colour, column.name));
  }
  Html rows;
  for (const Index row : order) {
    rows += html("<tr><th><bdi>{}</bdi>", figures.classes->at(row));
    for (const Column& column : figures.columns) {
      const double value = column.at(row);
      rows += html(R"(<td><div class="meter">{}<s><i class="{}" style="width:{:.1f}%"></i></s>)"
                   "</div>",
                   fraction(value), colour_class(column.colour),
                   std::isfinite(value) ? 100 * value : 0);
    }
    rows += html("\n");
  }
  return table(headings, rows);
}

Html ranked_chart(const Figures& figures) {
  Chart chart{.title = figures.metric + " of each class",
              .x_label = "classes, from the best to the worst",
              .scale = Chart::Scale::from_zero};
  for (const Column& column : figures.columns) {
    std::vector<Index> places;
    std::vector<double> values;
    for (const Index row : ranking(column, std::ssize(*figures.classes))) {
      places.push_back(std::ssize(places) + 1);
      values.push_back(column.at(row));
    }
    chart.series.push_back({column.name, column.colour, downsample(places, values)});
  }
  return draw(chart);
}

Html show(const Figures& figures) {
  const Index classes = std::ssize(*figures.classes);
  const std::vector<Index> ranked = ranking(figures.columns.front(), classes);
  std::vector<Index> order = ranked;
  for (Index row = 0; row < classes; ++row) {
    if (!std::isfinite(figures.columns.front().at(row))) order.push_back(row);
  }
  Html whole = class_table(figures, "Class", order);
  if (classes <= kMostRowsUnfolded) return whole;

  const std::size_t ends = std::min(kExtremesShown, std::ssize(ranked) / 2);
  return html(
      "{}{}{}", division("charts", ranked_chart(figures)),
      division("charts", html("{}{}", class_table(figures, "Best", std::span(ranked).first(ends)),
                              class_table(figures, "Worst", std::span(ranked).last(ends)))),
      folded(fmt::format("All {} classes", grouped(classes)), whole));
}

Figures metrics_of(const ReportedRun& run) {
  Figures figures{.classes = &run.job.class_names};
  for (const auto& [metric, values] : run.history.per_class) {
    figures.metric += (figures.columns.empty() ? "" : ", ") + metric;
    figures.columns.push_back({metric, figures.columns.size(), &values});
  }
  return figures;
}

/// Runs stand side by side where they have the same metric and classes.
std::vector<Figures> by_metric(Runs runs) {
  std::vector<Figures> groups;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::vector<std::string>& classes = runs[i].job.class_names;
    for (const auto& entry : runs[i].history.per_class) {
      auto group = std::ranges::find_if(groups, [&](const Figures& figures) {
        return figures.metric == entry.first && *figures.classes == classes;
      });
      if (group == groups.end()) group = groups.insert(group, {entry.first, &classes});
      group->columns.push_back({runs[i].name, i, &entry.second});
    }
  }
  return groups;
}

}  // namespace

Html class_figures(Runs runs) {
  if (runs.size() == 1) {
    return runs[0].history.per_class.empty() ? Html() : show(metrics_of(runs[0]));
  }
  Html all;
  for (const Figures& figures : by_metric(runs)) {
    all += html("<h3>{}</h3>{}", figures.metric, show(figures));
  }
  return all;
}

}  // namespace lockstep::report
