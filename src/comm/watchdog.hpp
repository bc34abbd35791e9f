#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <optional>
#include <thread>

#include "lockstep/comm/world.hpp"

#include "comm/agreed_error.hpp"
#include "comm/heartbeat.hpp"

namespace lockstep::comm {

/// A thread that ends a job which has hung. It does so through the FailureChannel, so that the
/// ranks that can still unwind do; where the main thread cannot, it prints the message and exits in
/// its place.
///
/// Its clock stands still while the process does, so a job that is suspended as a whole lives on.
class Watchdog {
 public:
  /// From the main thread, before MPI starts: that can hang too.
  Watchdog(World::Mpi& mpi, WorldOptions options);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  /// Collective, once MPI has started.
  void connect();

  /// For the main thread of the rank that prints the job's error. False if the watchdog has printed
  /// it already.
  bool leave_speaking_to_caller();

  /// Ends the thread, and has the kernel kill the process if it lingers. Nothing else could end a
  /// rank that freezes once the others have gone.
  void retire();

 private:
  enum class Speaker { nobody, main_thread, watchdog };

  void watch();
  void stop_thread();
  void observe_self(double seconds);
  void await_start(double seconds);
  void examine(double seconds);
  void see_out(const AgreedError& agreed, double seconds);
  void speak(const Error& error);
  [[noreturn]] void give_up(const Error& error);
  double patience() const;

  World::Mpi* mpi_;
  WorldOptions options_;
  clockid_t main_clock_{};
  std::optional<Heartbeat> heartbeat_;
  std::atomic<bool> connected_ = false;
  std::atomic<Speaker> speaker_ = Speaker::nobody;

  // The thread's own. Times are in seconds.
  RankStatus own_;
  timespec main_time_{};
  std::uint64_t progress_ = 0;
  double quiet_ = 0;
  double starting_ = 0;
  double locked_out_ = 0;
  double since_agreement_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace lockstep::comm
