#include "lockstep/run/perf/step_split.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/format.h>

namespace lockstep::run {
namespace {

using Ranks = std::vector<RankSplit>;
using Kind = Bottleneck::Kind;

/// Shares of a step from which a loss is worth a warning. Some exchange is the price of ranks.
constexpr double kNotableWait = 0.2;
constexpr double kNotableExchange = 0.4;

/// To three digits, in the first of `units` that keeps it below 1000.
/// Rank numbers, by rising `figure`.
template <class Figure>
std::vector<std::size_t> ranked(const Ranks& ranks, const Figure& figure) {
  std::vector<std::size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t r) { return figure(ranks[r].step); });
  return order;
}

std::vector<std::size_t> by_compute(const Ranks& ranks) {
  return ranked(ranks, [](const StepSplit& step) { return step.compute; });
}

/// A suspect, and the share of a step that it costs.
struct Charge {
  double share = 0;
  Bottleneck bottleneck;
};

Charge charge_loader(const Ranks& ranks, double step) {
  const std::size_t rank = ranked(ranks, [](const StepSplit& own) { return own.data; }).back();
  const double share = ranks[rank].step.data / step;
  return {share,
          {Kind::loader,
           fmt::format("The loader is the limit: rank {} on {} waits for data for {:.0f}% of a "
                       "step. Give each rank more cores (mpirun --bind-to none, srun "
                       "--cpus-per-task), or copy the shards to local disk with --stage DIR. "
                       "`lockstep bench --data` shows where its time goes.",
                       rank, ranks[rank].host, 100 * share)}};
}

Charge charge_straggler(const Ranks& ranks, double step) {
  const std::vector<std::size_t> order = by_compute(ranks);
  const RankSplit& slowest = ranks[order.back()];
  const RankSplit& typical = ranks[order[(order.size() - 1) / 2]];
  std::string remedy = fmt::format(
      "Look on {} for other jobs, fewer cores or a throttled device, or leave that host out.",
      slowest.host);
  if (slowest.lanes > typical.lanes) {
    Index lanes = 0;
    for (const RankSplit& rank : ranks) lanes += rank.lanes;
    remedy = fmt::format(
        "It holds {} lanes and they hold {}. Use a rank count that divides {}, such as {}.",
        slowest.lanes, typical.lanes, lanes,
        even_rank_count(lanes, static_cast<int>(ranks.size())));
  }
  return {(slowest.step.compute - typical.step.compute) / step,
          {Kind::straggler,
           fmt::format("One rank is the limit: rank {} on {} computes for {} a step, and others "
                       "for {}, so they wait for it. {}",
                       order.back(), slowest.host, duration(slowest.step.compute),
                       duration(typical.step.compute), remedy)}};
}

Charge charge_exchange(const Ranks& ranks, double step, const std::string& compression) {
  const StepSplit& last =
      ranks[ranked(ranks, [](const StepSplit& own) { return own.exchange(); }).front()].step;
  const double share = last.exchange() / step;
  if (std::ranges::count(ranks, ranks.front().host, &RankSplit::host) == std::ssize(ranks)) {
    return {share,
            {Kind::crowding,
             fmt::format("Exchanges within this host take {:.0f}% of a step on every rank. Either "
                         "ranks compete for cores, or each has too little work: use fewer ranks or "
                         "--threads, or a larger batch.",
                         100 * share)}};
  }
  const auto& [data, compute, statistics, gradients] = last;
  const std::string detail =
      gradients.seconds >= statistics.seconds
          ? fmt::format("{} of gradients take {}, which is {}. If there is no faster one, {}",
                        data_size(gradients.bytes), duration(gradients.seconds),
                        bit_rate(gradients.bytes / gradients.seconds), gradient_remedy(compression))
          : fmt::format(
                "{:.0f} small exchanges of statistics take {} each. If there is no faster one, "
                "use fewer hosts or a larger batch",
                statistics.collectives, duration(statistics.seconds / statistics.collectives));
  return {share,
          {Kind::network,
           fmt::format("The network is the limit: every rank spends {:.0f}% of a step or more on "
                       "it. {}. `lockstep doctor`, started as this job was, looks for a faster "
                       "network to name with --network.",
                       100 * share, detail)}};
}

}  // namespace

void StepSplit::hide_gradients() {
  // The two backward products of a layer, against one forward.
  constexpr double kBackwardShare = 2.0 / 3;
  gradients.seconds = std::max(0.0, gradients.seconds - kBackwardShare * compute);
}

std::optional<Bottleneck> find_bottleneck(const Ranks& ranks, const std::string& compression) {
  double step = 0;
  for (const RankSplit& rank : ranks) step = std::max(step, rank.step.total());
  if (step <= 0) return std::nullopt;

  Charge worst;
  const auto consider = [&](const Charge& charge, double notable) {
    if (charge.share >= notable && charge.share > worst.share) worst = charge;
  };
  consider(charge_loader(ranks, step), kNotableWait);
  consider(charge_straggler(ranks, step), kNotableWait);
  consider(charge_exchange(ranks, step, compression), kNotableExchange);
  return worst.share > 0 ? std::optional(worst.bottleneck) : std::nullopt;
}

std::string gradient_remedy(const std::string& compression) {
  return compression == "powersgd"
             ? "lower gradients.rank, or use a larger batch"
             : "add --set gradients.compression=powersgd (or =bf16, which halves the traffic)";
}

int even_rank_count(Index lanes, int ranks) {
  while (lanes % ranks != 0) --ranks;
  return ranks;
}

std::string split_table(const Ranks& ranks, std::size_t most) {
  std::vector<std::size_t> shown = by_compute(ranks);
  if (shown.size() > most) shown.erase(shown.begin() + most / 2, shown.end() - (most + 1) / 2);
  std::ranges::sort(shown);

  std::size_t width = 4;
  for (const std::size_t rank : shown) width = std::max(width, ranks[rank].host.size());
  std::string text =
      fmt::format("  rank  {:{}}      data   compute  statistics  gradients  sent", "host", width);
  for (const std::size_t rank : shown) {
    const auto& [data, compute, statistics, gradients] = ranks[rank].step;
    text += fmt::format(
        "\n  {:4}  {:{}}  {:>8}  {:>8}  {:>10}  {:>9}  {} in {:.0f} collectives, {} in {:.0f}",
        rank, ranks[rank].host, width, duration(data), duration(compute),
        duration(statistics.seconds), duration(gradients.seconds), data_size(statistics.bytes),
        statistics.collectives, data_size(gradients.bytes), gradients.collectives);
  }
  if (shown.size() < ranks.size()) {
    text += fmt::format("\n  and {} more, whose compute lies between", ranks.size() - shown.size());
  }
  return text;
}

}  // namespace lockstep::run
