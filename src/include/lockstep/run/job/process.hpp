#pragma once

#include <atomic>
#include <cstdio>

// What this process can learn of its surroundings.

namespace lockstep::run {

/// The width of the terminal on which the user sees `stream`, or 0 if they see it on none.
int terminal_columns(std::FILE* stream);

/// From now on SIGUSR1, SIGTERM and SIGINT only set `stop_signalled`. A second SIGINT kills, and
/// a broken pipe does not.
void catch_stop_signals();
std::atomic<bool>& stop_signalled();

/// The seconds since the first call, which `main` makes.
double seconds_since_start();
void request_stop_in(double seconds);
/// Infinite without `request_stop_in`.
double seconds_until_stop();

/// Whether a signal has asked the process to stop, or its time is up.
bool stop_requested();
/// For long work that leaves nothing to save. The Error's code is `run_again`.
void throw_if_stop_requested();

/// Under `ulimit -v`, keeps each new thread from reserving 64 MiB of it for a heap of its own.
void share_one_heap_if_limited();

struct Binding {
  /// The hardware threads that this process may use.
  int own = 0;
  /// The hardware threads that Open MPI's launcher could have given the process; 0 without one.
  int offered = 0;

  /// Whether `ranks` that are bound like this have one core each, of up to two hardware threads,
  /// though there are more.
  bool leaves_cores_idle(int ranks) const { return own <= 2 && offered >= (ranks + 1) * own; }
};

Binding cpu_binding();

}  // namespace lockstep::run
