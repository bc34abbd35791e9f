#include <algorithm>

#include "lockstep/base/numbers.hpp"
#include "lockstep/store/scale_spread.hpp"

#include "report/axis.hpp"
#include "report/chart.hpp"
#include "report/sections.hpp"

namespace lockstep::report {
namespace {

constexpr Index kBins = 60;

/// A round value above all but a few scales, which would squeeze the others into a corner.
double histogram_end(Runs runs) {
  double end = 0;
  for (const ReportedRun& run : runs) {
    if (run.scales.empty()) continue;
    std::vector<float> scales = run.scales;
    const auto high = scales.begin() + share_of(0.995, std::ssize(scales) - 1);
    std::ranges::nth_element(scales, high);
    end = std::max<double>(end, *high);
  }
  return linear_axis(0, end).high;
}

/// Percentages. The last bin also takes what lies beyond it.
std::vector<Point> histogram(const std::vector<float>& scales, double width, bool bars) {
  std::vector<double> counts(kBins);
  for (const float scale : scales) {
    ++counts[static_cast<Index>(std::min(scale / width, real(kBins - 1)))];
  }
  std::vector<Point> points;
  for (Index bin = 0; bin < kBins; ++bin) {
    const double share = 100 * counts[bin] / real(std::ssize(scales));
    points.push_back({(real(bin) + 0.5) * width, share, bars ? 0 : share, share});
  }
  return points;
}

Html histograms(Runs runs) {
  const double width = histogram_end(runs) / kBins;
  const bool alone = runs.size() == 1;
  Chart chart{.title = "Channels, in %",
              .x_label = "|γ|",
              .counts = false,
              .scale = Chart::Scale::from_zero,
              .bar_width = alone ? width : 0};
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (runs[i].scales.empty()) continue;
    chart.series.push_back({label(runs, i), i, histogram(runs[i].scales, width, alone)});
  }
  if (alone && !chart.series.empty()) {
    chart.note =
        fmt::format("{} at step {}; {:.1f}% below {}", grouped(std::ssize(runs[0].scales)),
                    grouped(runs[0].job.saved_step),
                    100 * store::scale_spread(runs[0].scales).at("near_zero"), store::kNearZero);
  }
  return draw(chart);
}

Series spread_series(const ReportedRun& run, const std::string& column, Series series) {
  const store::Table& spread = run.history.sparsity;
  series.points = downsample(spread.steps, spread.columns.at(column));
  return series;
}

/// Charts of how sparsity training moved the batch norms' scales.
Html spreads(Runs runs) {
  Chart percentiles{.title = "Percentiles of |γ|", .scale = Chart::Scale::from_zero};
  Chart small{.title = fmt::format("Share below {}", store::kNearZero),
              .scale = Chart::Scale::from_zero};
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const ReportedRun& run = runs[i];
    if (run.history.sparsity.steps.size() < 2) continue;
    small.series.push_back(spread_series(run, "near_zero", {label(runs, i), i}));
    if (runs.size() > 1) continue;
    for (const std::string percent : {"90", "75", "50", "25", "10"}) {
      percentiles.series.push_back(
          spread_series(run, 'p' + percent, {percent + '%', percentiles.series.size()}));
    }
  }
  return html("{}{}", draw(percentiles), draw(small));
}

}  // namespace

Html scale_histogram(Runs runs) {
  return html("{}{}", division("charts", histograms(runs)), division("charts", spreads(runs)));
}

}  // namespace lockstep::report
