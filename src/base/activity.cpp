#include "lockstep/base/activity.hpp"

#include <atomic>
#include <mutex>
#include <utility>

#include "lockstep/base/trace_range.hpp"

namespace lockstep {
namespace {

struct Board {
  std::mutex mutex;
  std::string phase = "starting";
  std::atomic<int> waits = 0;
  std::atomic<std::uint64_t> progress = 0;
};

Board& board() {
  static Board the_board;
  return the_board;
}

std::string exchange_phase(std::string name) {
  const std::scoped_lock lock(board().mutex);
  return std::exchange(board().phase, std::move(name));
}

}  // namespace

ActivityScope::ActivityScope(std::string name) {
  begin_trace_range(name);
  outer_ = exchange_phase(std::move(name));
}

ActivityScope::~ActivityScope() {
  end_trace_range();
  exchange_phase(std::move(outer_));
}

Waiting::Waiting() {
  ++board().waits;
}

Waiting::~Waiting() {
  --board().waits;
  note_progress();
}

void note_progress() {
  ++board().progress;
}

Activity current_activity() {
  const std::scoped_lock lock(board().mutex);
  return {board().phase, board().waits > 0, board().progress};
}

}  // namespace lockstep
