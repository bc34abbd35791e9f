#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace lockstep::comm {

using Clock = std::chrono::steady_clock;

/// Paces a polling loop: it spins, then yields, then sleeps for a small part of the time already
/// waited. Short waits stay quick, and a long one leaves the core to ranks that have work.
class Backoff {
 public:
  void pause() const {
    using namespace std::chrono_literals;
    const Clock::duration waited = Clock::now() - start_;
    if (waited < 20us) return;
    if (waited < 500us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 32, 5ms));
    }
  }

  /// Call after progress.
  void reset() { start_ = Clock::now(); }

 private:
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep::comm
