#include <algorithm>
#include <array>
#include <cmath>

#include "lockstep/base/format.hpp"
#include "lockstep/base/numbers.hpp"

#include "report/chart.hpp"
#include "report/sections.hpp"

namespace lockstep::report {
namespace {

constexpr Index kMostRanksUnfolded = 8;

struct Part {
  /// In /timing.
  const char* activity;
  const char* label;
  std::size_t colour;
};

constexpr std::array<Part, 4> kParts = {{{"compute", "Compute", 0},
                                         {"statistics", "Statistics exchange", 2},
                                         {"gradients", "Gradient exchange", 3},
                                         {"data", "Data", 1}}};

/// The mean step of each rank.
class Times {
 public:
  explicit Times(const ReportedRun& run) : timing_(&run.job.timing) {}

  /// None until a step has been timed.
  Index ranks() const { return steps() > 0 ? std::ssize(timing_->at("steps")) : 0; }
  double steps() const { return whole("steps", 0); }
  double whole(const char* activity, Index rank) const {
    const auto found = timing_->find(activity);
    return found == timing_->end() || rank >= std::ssize(found->second) ? 0 : found->second[rank];
  }
  double of(const Part& part, Index rank) const { return whole(part.activity, rank) / steps(); }

  double longest() const {
    double most = 0;
    for (Index rank = 0; rank < ranks(); ++rank) {
      double total = 0;
      for (const Part& part : kParts) total += of(part, rank);
      most = std::max(most, total);
    }
    return most;
  }

 private:
  const store::Timing* timing_;
};

Html rank_table(const Times& times) {
  Html headings = html(R"(<th>Rank<th class="wide">A step)");
  for (const Part& part : kParts) {
    headings += html(R"(<th class="n">{})", keyed(part.colour, part.label));
  }
  const double longest = times.longest();
  Html rows;
  for (Index rank = 0; rank < times.ranks(); ++rank) {
    Html bar;
    Html cells;
    for (const Part& part : kParts) {
      bar += html(R"(<i class="{}" style="width:{:.2f}%"></i>)", colour_class(part.colour),
                  100 * times.of(part, rank) / longest);
      cells += html(R"(<td class="n">{})", duration(times.of(part, rank)));
    }
    rows += html("<tr><th>{}<td><div class=\"meter\"><s>{}</s></div>{}\n", rank, bar, cells);
  }
  return division("ranks", table(headings, rows));
}

Html rank_chart(const Times& times) {
  Chart chart{.title = "Milliseconds a step",
              .x_label = "rank",
              .scale = Chart::Scale::from_zero,
              .bar_width = 1};
  std::vector<double> tops(times.ranks());
  for (const Part& part : kParts) {
    Series& series = chart.series.emplace_back(Series{part.label, part.colour});
    for (Index rank = 0; rank < times.ranks(); ++rank) {
      const double base = tops[rank];
      tops[rank] += 1000 * times.of(part, rank);
      series.points.push_back({real(rank), tops[rank], base, tops[rank]});
    }
  }
  return division("charts", draw(chart));
}

Html ranks_of(const ReportedRun& run) {
  const Times times(run);
  if (times.longest() <= 0) return {};
  const auto spent_on = [&](const char* activity) {
    return times.whole(activity, 0) > 0 ? duration(times.whole(activity, 0)) : "no time";
  };
  Html all = remark(fmt::format(
      "The mean of {} steps of the latest job. Besides, rank 0 spent {} on evaluations and {} on "
      "checkpoints.",
      grouped(std::llround(times.steps())), spent_on("eval"), spent_on("checkpoint")));
  if (times.ranks() <= kMostRanksUnfolded) return all += rank_table(times);
  all += rank_chart(times);
  return all += folded(fmt::format("All {} ranks", times.ranks()), rank_table(times));
}

}  // namespace

double seconds_per_step(const ReportedRun& run) {
  const Times times(run);
  return times.ranks() > 0 ? times.longest() : NAN;
}

Html time_per_rank(Runs runs) {
  return for_each_run(runs, ranks_of);
}

}  // namespace lockstep::report
