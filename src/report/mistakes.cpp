#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/report/verdicts.hpp"

#include "report/chart.hpp"
#include "report/sections.hpp"

namespace lockstep::report {
namespace {

Html titled(const char* title, const Html& content) {
  return content.empty() ? Html() : html("<h4>{}</h4>{}", title, content);
}

/// Which model and images the section is of, and where its threshold is from.
std::string origin_of_errors(const ReportedRun& run) {
  const store::History& history = run.history;
  const ErrorAnalysis& errors = history.errors;
  std::string text = fmt::format("The model of step {}, on {}.", grouped(history.eval.steps.back()),
                                 to_string(history.scored));
  if (!errors.threshold) return text;
  text += fmt::format(" Predictions count from a score of {}", *errors.threshold);
  if (errors.threshold == errors.best_threshold) {
    text += ", where F1 is best.";
  } else {
    text += ", as they do for predict.";
    if (errors.best_threshold) {
      text += fmt::format(" On these images F1 is best at {}.", *errors.best_threshold);
    }
  }
  if (history.scored.split == "val" && history.eval.steps.size() > 1) {
    text += " Each checkpoint keeps the threshold of its own step, so best.h5 may have another.";
  }
  return text;
}

Html verdict_tiles(const std::vector<CountedVerdict>& verdicts) {
  Html tiles;
  for (const CountedVerdict& verdict : verdicts) {
    tiles += tile(verdict.title, grouped(verdict.total), html("{}", verdict.meaning));
  }
  return division("tiles", tiles);
}

Html threshold_charts(const ErrorAnalysis& errors) {
  const ErrorAnalysis::Curves& curves = errors.curves;
  const auto series = [](const char* name, std::size_t colour, const std::vector<double>& x,
                         const std::vector<double>& y) {
    Series made{name, colour};
    for (std::size_t i = 0; i < x.size(); ++i) made.points.push_back({x[i], y.at(i), y[i], y[i]});
    return made;
  };
  Chart scores{.title = "All classes together",
               .x_label = errors.threshold ? "threshold" : "least probability of an answer",
               .counts = false,
               .scale = Chart::Scale::from_zero,
               .series = {series("precision", 0, curves.threshold, curves.precision),
                          series("recall", 1, curves.threshold, curves.recall),
                          series("F1", 2, curves.threshold, curves.f1)},
               .marked_x = errors.threshold};
  Chart trade{.title = "Precision against recall",
              .x_label = "recall",
              .counts = false,
              .scale = Chart::Scale::from_zero,
              .series = {series("", 0, curves.recall, curves.precision)}};
  const auto at = std::ranges::find(curves.threshold, errors.threshold);
  if (at != curves.threshold.end()) {
    const auto row = at - curves.threshold.begin();
    scores.note = fmt::format("F1 {} at {}", fraction(curves.f1[row]), *at);
    trade.note = fmt::format("precision {}, recall {}", fraction(curves.precision[row]),
                             fraction(curves.recall[row]));
    trade.marked_x = curves.recall[row];
  }
  return division("charts", html("{}{}", draw(scores), draw(trade)));
}

/// The classes with the most mistakes.
Html verdicts_by_class(const std::vector<CountedVerdict>& verdicts,
                       const std::vector<std::string>& classes) {
  constexpr std::size_t kMostRows = 24;
  // With one kind of mistake, or one class, the rest of the page says it all.
  if (verdicts.size() <= 2 || classes.size() <= 1) return {};
  std::vector<Index> wrong(classes.size());
  Html headings = html("<th>Class");
  for (const CountedVerdict& verdict : verdicts) {
    headings += html(R"(<th class="n">{})", verdict.title);
    for (std::size_t label = 0; &verdict != verdicts.data() && label < wrong.size(); ++label) {
      wrong[label] += verdict.by_class->at(label);
    }
  }
  std::vector<std::size_t> order(classes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t label) { return wrong[label]; });
  order.resize(std::min(order.size(), kMostRows));
  Html rows;
  for (const std::size_t label : order) {
    rows += html("<tr><th><bdi>{}</bdi>", classes[label]);
    for (const CountedVerdict& verdict : verdicts) {
      rows += html(R"(<td class="n">{})", grouped(verdict.by_class->at(label)));
    }
  }
  return table(headings, rows);
}

Html worst_images(const ReportedRun& run) {
  const ErrorAnalysis& errors = run.history.errors;
  std::string explanation =
      fmt::format("Those of step {}, the worst first.", grouped(run.pictures.step));
  if (errors.counts.contains("loose")) {
    explanation +=
        " Green is right, yellow missed, red a false alarm, purple a wrong class, blue loose and "
        "orange a duplicate. White is the label that a prediction belongs to.";
  }
  Html names;
  for (const std::string& file : errors.worst_files) names += html("<li><bdi>{}</bdi>", file);
  if (!names.empty()) names = html("<ol class=\"card\">{}</ol>", names);
  return html("{}{}", gallery(run.pictures.worst, 1, explanation),
              folded("The files of the worst images", names));
}

Html mistakes_of(const ReportedRun& run) {
  const ErrorAnalysis& errors = run.history.errors;
  if (run.history.eval.steps.empty()) return {};
  const std::vector<CountedVerdict> verdicts = verdicts_of(errors);
  const Html content = html("{}{}{}{}{}", verdict_tiles(verdicts), threshold_charts(errors),
                            titled("Confusion", confusion(errors, run.job.class_names)),
                            titled("The classes with the most mistakes",
                                   verdicts_by_class(verdicts, run.job.class_names)),
                            titled("The worst images", worst_images(run)));
  return content.empty() ? Html() : html("{}{}", remark(origin_of_errors(run)), content);
}

}  // namespace

Html mistakes(Runs runs) {
  return for_each_run(runs, mistakes_of);
}

}  // namespace lockstep::report
