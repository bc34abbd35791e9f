#include <algorithm>
#include <cmath>

#include "lockstep/base/format.hpp"
#include "lockstep/report/verdicts.hpp"

#include "report/sections.hpp"

namespace lockstep::report {
namespace {

Html badge(const ReportedRun& run) {
  return html(R"(<span class="badge {0}">{0}</span>)", run.status);
}

std::string progress(const ReportedRun& run) {
  const std::string step = grouped(run.history.step);
  return run.job.steps > 0 ? step + " of " + grouped(run.job.steps) : step;
}

/// Why the run is not going on, why its scores may flatter it, and what could not be read.
Html notices(const ReportedRun& run, const std::string& prefix) {
  std::vector<std::string> sentences = run.faults;
  if (!run.job.failure.empty()) sentences.insert(sentences.begin(), run.job.failure);
  if (run.status == "dead") {
    sentences.emplace_back("Its job ended without a word. The same command resumes it.");
  }
  if (!run.history.scored.held_out()) {
    sentences.push_back(fmt::format("The scores are on {}.", to_string(run.history.scored)));
  }
  Html all;
  for (const std::string& text : sentences) {
    all += html("<p class=\"notice\">{}{}</p>\n", prefix, text);
  }
  return all;
}

Html description(const ReportedRun& run) {
  auto recipe = recipe_of(run);
  Html words = badge(run);
  const auto add = [&](const std::string& text) {
    if (!text.empty()) words += html("<span>{}</span>", text);
  };
  if (!run.job.stopped_by.empty()) add("by " + run.job.stopped_by);
  if (!run.fact("prune_ratio").empty()) {
    add(fmt::format("pruned by {} ({})", run.fact("prune_ratio"), run.fact("prune_method")));
  }
  add(recipe["task"]);
  add(recipe["model.backbone"]);
  if (!run.fact("ranks").empty()) add(counted(std::stoll(run.fact("ranks")), "rank"));
  add(run.fact("device"));
  add(run.fact("precision"));
  if (!run.history.scored.split.empty()) add("scored on " + to_string(run.history.scored));
  add(run.history.exact ? "exact" : "not exact");
  return division("words", words);
}

Html metric_tile(const store::Table& eval, const std::string& metric) {
  const std::vector<double>& values = eval.columns.at(metric);
  const auto best = std::ranges::max_element(
      values, {}, [](double value) { return std::isnan(value) ? -1 : value; });
  const std::string step = grouped(eval.steps.at(best - values.begin()));
  return tile(metric, fraction(values.back()),
              *best > values.back() ? html("best {} at step {}", fraction(*best), step)
                                    : html("at step {}", grouped(eval.steps.back())));
}

Html tiles(const ReportedRun& run) {
  const store::History& history = run.history;
  Html all;
  if (run.job.steps > 0) {
    all += tile("Step", grouped(history.step),
                html(R"(of {} <progress max="{}" value="{}"></progress>)", grouped(run.job.steps),
                     run.job.steps, history.step));
  }
  for (const std::string& metric : headline_metrics({&run, 1})) {
    all += metric_tile(history.eval, metric);
  }
  for (const std::string& metric : headline_metrics({&run, 1})) {
    if (!history.test.columns.contains(metric)) continue;
    all +=
        tile("Test " + metric, fraction(last_value(history.test, metric)),
             html("step {} on {}", grouped(history.test.steps.back()), to_string(history.tested)));
  }
  if (!history.train.steps.empty()) {
    all += tile("Loss", figure(last_value(history.train, "loss")), html("of the last step"));
  }
  const std::string batch = recipe_of(run)["batch"];
  if (const double seconds = seconds_per_step(run); seconds > 0 && !batch.empty()) {
    const double rate = std::stod(batch) / seconds;
    all += tile("Images/s", rate < 1000 ? figure(rate) : grouped(std::llround(rate)),
                html("{} a step", duration(seconds)));
  }
  return division("tiles", all);
}

Html comparison(Runs runs) {
  const std::vector<std::string> metrics = headline_metrics(runs);
  Html headings = html(R"(<th>Run<th>Status<th class="n">Step)");
  for (const std::string& metric : metrics) headings += html(R"(<th class="n">{})", metric);
  headings += html(
      R"(<th>Scored on<th class="n">Loss<th class="n">Ranks<th class="n">A step<th>Fingerprint)");
  Html rows;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const ReportedRun& run = runs[i];
    rows +=
        html(R"(<tr><th>{}<td>{}<td class="n">{})", keyed(i, run.name), badge(run), progress(run));
    for (const std::string& metric : metrics) {
      rows += html(R"(<td class="n">{})", fraction(last_value(run.history.eval, metric)));
    }
    const store::Scored& scored = run.history.scored;
    rows += html("<td>{}", scored.split.empty() ? "" : to_string(scored));
    const double seconds = seconds_per_step(run);
    rows += html(R"(<td class="n">{}<td class="n">{}<td class="n">{}<td><code>{}</code>{})",
                 figure(last_value(run.history.train, "loss")), run.fact("ranks"),
                 seconds > 0 ? duration(seconds) : figure(NAN),
                 run.history.fingerprint.substr(0, 8), run.history.exact ? "" : " not exact");
  }
  return table(headings, rows);
}

}  // namespace

Html summary(Runs runs) {
  if (runs.size() == 1) {
    const std::string errors = describe_errors(runs[0].history.errors);
    return html("{}{}{}{}", description(runs[0]), notices(runs[0], ""), tiles(runs[0]),
                errors.empty() ? Html() : html("<p>{}</p>\n", errors));
  }
  Html all = comparison(runs);
  const std::string& first = runs[0].history.fingerprint;
  const auto same = [&](const ReportedRun& run) { return run.history.fingerprint == first; };
  if (!first.empty() && std::ranges::all_of(runs, same)) {
    all += remark("These models are identical, bit for bit. Equal curves hide each other.");
  }
  for (const ReportedRun& run : runs) all += notices(run, run.name + ": ");
  return all;
}

}  // namespace lockstep::report
