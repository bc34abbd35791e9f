#pragma once

#include <cstdint>
#include <string>

// What the process's main thread is doing, for the watchdog. Work that computes, or wakes to report
// progress, needs none of this to count as alive: the watchdog sees the thread use the processor.

namespace lockstep {

/// Names the work of a scope, so that it completes "rank 3 was ...". Scopes nest.
class ActivityScope {
 public:
  explicit ActivityScope(std::string name);
  ~ActivityScope();
  ActivityScope(const ActivityScope&) = delete;
  ActivityScope& operator=(const ActivityScope&) = delete;

 private:
  std::string outer_;
};

/// Marks a scope that waits for other ranks or for a device. Such a wait may spin, so it counts as
/// progress only when it ends or calls `note_progress`.
class Waiting {
 public:
  Waiting();
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
};

/// Counts as the main thread's progress. Call it from any thread whose work that one waits for.
void note_progress();

struct Activity {
  std::string phase;
  bool waiting = false;
  /// Grows with each wait that ends, and each `note_progress`.
  std::uint64_t progress = 0;
};

/// What the main thread is doing. Any thread may ask.
Activity current_activity();

}  // namespace lockstep
