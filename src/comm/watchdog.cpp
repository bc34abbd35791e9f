#include "comm/watchdog.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <pthread.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/comm/launcher.hpp"

#include "comm/mpi.hpp"

namespace lockstep::comm {
namespace {

using Seconds = std::chrono::duration<double>;

/// Rank 0 sees more, so it gets to diagnose first.
constexpr double kDeference = 1.25;

Seconds beat_interval(double bound) {
  return Seconds(std::min(bound / 20, 0.5));
}

void kill_self_after(double seconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  itimerspec when{};
  when.it_value.tv_sec = std::lround(std::ceil(seconds));
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) timer_settime(timer, 0, &when, nullptr);
}

}  // namespace

Watchdog::Watchdog(World::Mpi& mpi, WorldOptions options)
    : mpi_(&mpi),
      options_(std::move(options)),
      own_{.rank = launcher_rank(process_environment), .host = mpi.host} {
  pthread_getcpuclockid(pthread_self(), &main_clock_);
  thread_ = std::thread([this] { watch(); });
}

Watchdog::~Watchdog() {
  stop_thread();
}

void Watchdog::stop_thread() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::connect() {
  if (mpi_->size > 1) {
    heartbeat_.emplace(MPI_COMM_WORLD,
                       RankStatus{mpi_->rank, mpi_->host, current_activity().phase});
  }
  connected_ = true;
}

double Watchdog::patience() const {
  return Seconds(mpi_->patience).count();
}

void Watchdog::watch() {
  const Seconds interval = beat_interval(options_.hang_timeout);
  Clock::time_point before = Clock::now();
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, interval, [&] { return closing_; })) {
    lock.unlock();
    const Clock::time_point now = Clock::now();
    const double seconds =
        std::min<Seconds>(now - std::exchange(before, now), 3 * interval).count();
    observe_self(seconds);
    if (!connected_) {
      await_start(seconds);
    } else if (const std::unique_lock turn(mpi_->mutex, interval); turn) {
      locked_out_ = 0;
      examine(seconds);
    } else if (locked_out_ += seconds; locked_out_ > 2 * (options_.hang_timeout + patience())) {
      give_up(Failure("rank {} on {} has been stuck inside MPI for {:.0f} s while {}.", own_.rank,
                      own_.host, locked_out_, own_.phase));
    }
    lock.lock();
  }
}

// A thread that is blocked uses no processor time at all, and one that works always uses some.
void Watchdog::observe_self(double seconds) {
  Activity activity = current_activity();
  timespec time{};
  clock_gettime(main_clock_, &time);
  const bool ran = time.tv_sec != main_time_.tv_sec || time.tv_nsec != main_time_.tv_nsec;
  const bool progressed = activity.progress != progress_;
  const bool began_to_wait = activity.waiting && !own_.waiting;
  main_time_ = time;
  progress_ = activity.progress;

  quiet_ = progressed ? 0 : quiet_ + seconds;
  own_.idle = progressed || began_to_wait || (ran && !activity.waiting) ? 0 : own_.idle + seconds;
  own_.waiting = activity.waiting;
  own_.phase = std::move(activity.phase);
}

// The ranks cannot talk yet, so they speak in turn, and the launcher ends the job after the first.
void Watchdog::await_start(double seconds) {
  starting_ += seconds;
  if (starting_ < options_.hang_timeout + std::min(own_.rank, 3) * patience()) return;
  give_up(Failure(
      "rank {} on {} has waited {:.0f} s for MPI to start. Another rank is frozen, or the hosts "
      "cannot reach each other: try --network. If that is no fault, raise --hang-timeout.",
      own_.rank, own_.host, starting_));
}

void Watchdog::examine(double seconds) {
  if (const AgreedError* agreed = mpi_->known_agreement()) return see_out(*agreed, seconds);

  own_.rank = mpi_->rank;
  std::vector<RankStatus> ranks;
  if (heartbeat_) {
    std::atomic<bool>* stop = options_.stop;
    if (heartbeat_->beat(own_, stop != nullptr && *stop, seconds) && stop != nullptr) *stop = true;
    ranks = heartbeat_->heard();
  }
  const bool root = own_.rank == 0;
  if (root) ranks.insert(ranks.begin(), own_);
  const double bound = options_.hang_timeout * (root ? 1 : kDeference);
  if (const auto hang = diagnose({ranks, root, quiet_}, bound)) {
    mpi_->agree(Error(ExitCode::failure, *hang), /*names_culprit=*/true);
  }
}

// Without an answer from all, the other ranks exit after their patience, and the launcher then
// kills this one.
void Watchdog::see_out(const AgreedError& agreed, double seconds) {
  since_agreement_ += seconds;
  const double limit = agreed.all_answered ? options_.hang_timeout + patience() : patience();
  if (agreed.speaker == own_.rank && since_agreement_ > patience() / 2) speak(agreed.error);
  if (since_agreement_ > limit) std::_Exit(static_cast<int>(agreed.error.code()));
}

void Watchdog::speak(const Error& error) {
  // A stop on request is no failure, and whoever handles it may have nothing to say.
  if (error.code() == ExitCode::run_again) return;
  Speaker expected = Speaker::nobody;
  if (speaker_.compare_exchange_strong(expected, Speaker::watchdog)) options_.report(error.what());
}

void Watchdog::give_up(const Error& error) {
  speak(error);
  std::_Exit(static_cast<int>(error.code()));
}

bool Watchdog::leave_speaking_to_caller() {
  Speaker expected = Speaker::nobody;
  speaker_.compare_exchange_strong(expected, Speaker::main_thread);
  return expected != Speaker::watchdog;
}

void Watchdog::retire() {
  stop_thread();
  kill_self_after(options_.hang_timeout + 3 * patience());
  // A hang in the last farewell comes too late for the program to report.
  const auto& agreed = mpi_->agreed;
  if (agreed && !agreed->all_answered && agreed->speaker == mpi_->rank) {
    static_cast<void>(std::fflush(nullptr));
    give_up(agreed->error);
  }
}

}  // namespace lockstep::comm
