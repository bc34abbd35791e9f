#include "graph/collective_order.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "graph/dependencies.hpp"

namespace lockstep::graph {
namespace {

using comm::Channel;
using device::Stream;

/// Moves the launches out of a Lowering, and back in one by one.
class Reordering {
 public:
  explicit Reordering(Lowering& lower)
      : lower_(&lower),
        launches_(std::exchange(lower.launches(), {})),
        after_(find_data_flow(launches_)),
        placed_(launches_.size()) {}

  std::size_t size() const { return launches_.size(); }
  /// A launch that has been placed keeps only its stream and its channel.
  const LoweredLaunch& operator[](std::size_t i) const { return launches_[i]; }
  const std::vector<std::size_t>& after(std::size_t i) const { return after_[i]; }
  bool placed(std::size_t i) const { return placed_[i]; }
  bool ready(std::size_t i) const {
    return std::ranges::all_of(after_[i], [&](std::size_t earlier) { return placed(earlier); });
  }

  void place(std::size_t i) {
    lower_->launches().push_back(std::move(launches_[i]));
    placed_[i] = true;
  }

  /// Places one exchange that does the work of these all-gathers.
  void place_as_one(const std::vector<std::size_t>& gathers) {
    std::vector<Lowering::Transfer> sends;
    std::vector<Lowering::Transfer> receives;
    for (const std::size_t i : gathers) {
      const auto& [mine, all] = launches_[i].gathers.value();
      for (int peer = 0; peer < lower_->lanes().ranks(); ++peer) {
        const Operand part = all.elements({peer * mine.size(), (peer + 1) * mine.size()});
        if (part.buffer == mine.buffer && part.offset == mine.offset) {
          if (peer != lower_->lanes().rank()) throw Failure("an all-gather overwrites its input");
          continue;
        }
        sends.push_back({peer, mine});
        receives.push_back({peer, part});
      }
      placed_[i] = true;
    }
    lower_->exchange(Channel::statistics, std::move(sends), std::move(receives));
  }

 private:
  Lowering* lower_;
  std::vector<LoweredLaunch> launches_;
  std::vector<std::vector<std::size_t>> after_;
  std::vector<bool> placed_;
};

bool gathers_statistics(const LoweredLaunch& launch) {
  return launch.gathers && launch.channel == Channel::statistics;
}

/// `first`, and the later gathers that wait for no collective still to come.
std::vector<std::size_t> independent_gathers(const Reordering& order, std::size_t first) {
  std::vector<std::size_t> gathers;
  std::vector<bool> waits(order.size());
  for (std::size_t i = first; i < order.size(); ++i) {
    if (order.placed(i)) continue;
    waits[i] = std::ranges::any_of(order.after(i), [&](std::size_t other) { return waits[other]; });
    if (!waits[i] && gathers_statistics(order[i])) gathers.push_back(i);
    if (order[i].channel) waits[i] = true;
  }
  return gathers;
}

/// Places what `gathers` need. Weight gradients that this makes ready come along, or their inputs
/// would stay in memory.
void place_inputs(Reordering& order, const std::vector<std::size_t>& gathers) {
  std::vector<bool> needed(order.size());
  for (const std::size_t gather : gathers) needed[gather] = true;
  for (std::size_t i = gathers.back(); i > gathers.front(); --i) {
    if (!needed[i] || order.placed(i)) continue;
    for (const std::size_t earlier : order.after(i)) needed[earlier] = true;
  }
  for (std::size_t i = gathers.front(); i < gathers.back(); ++i) {
    if (order.placed(i) || order[i].channel) continue;
    if (needed[i] || (order[i].stream == Stream::side && order.ready(i))) order.place(i);
  }
}

/// The launches of the exchange stream that have been reached and not placed.
class Backlog {
 public:
  explicit Backlog(Reordering& order) : order_(&order) {
    for (std::size_t i = 0; i < order.size(); ++i) {
      statistics_left_ += order[i].channel == Channel::statistics ? 1 : 0;
      gradients_left_ += order[i].channel == Channel::gradients ? 1 : 0;
    }
  }

  void add(std::size_t launch) {
    if (waiting_.empty()) passed_ = 0;
    waiting_.push_back(launch);
  }

  void statistics_passed() {
    const Index gap = (statistics_left_-- + passed_) / std::max<Index>(gradients_left_, 1);
    if (++passed_ >= gap) release_one();
  }

  /// Up to the end of the next collective.
  void release_one() {
    passed_ = 0;
    while (!waiting_.empty()) {
      const std::size_t next = waiting_.front();
      waiting_.pop_front();
      order_->place(next);
      if ((*order_)[next].channel) {
        --gradients_left_;
        return;
      }
    }
  }

  void release_all() {
    while (!waiting_.empty()) release_one();
  }

 private:
  Reordering* order_;
  std::deque<std::size_t> waiting_;
  Index statistics_left_ = 0;
  Index gradients_left_ = 0;
  /// Collectives of statistics, since the first in the backlog became so.
  Index passed_ = 0;
};

}  // namespace

void merge_gathers(Lowering& lower) {
  if (lower.lanes().ranks() == 1) return;
  Reordering order(lower);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (order.placed(i)) continue;
    const auto gathers =
        gathers_statistics(order[i]) ? independent_gathers(order, i) : std::vector<std::size_t>();
    if (gathers.size() < 2) {
      order.place(i);
    } else {
      place_inputs(order, gathers);
      order.place_as_one(gathers);
    }
  }
}

void spread_buckets(Lowering& lower) {
  // MPI's collectives block, so it would only keep the buckets longer.
  if (lower.lanes().ranks() == 1 || lower.device().queue().kind == device::Queue::Kind::cpu) return;
  Reordering order(lower);
  Backlog backlog(order);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (order[i].stream == Stream::exchange) {
      backlog.add(i);
      continue;
    }
    if (!order.ready(i)) backlog.release_all();
    order.place(i);
    if (order[i].channel == Channel::statistics) backlog.statistics_passed();
  }
  backlog.release_all();
}

}  // namespace lockstep::graph
