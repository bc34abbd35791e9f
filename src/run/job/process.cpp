#include "lockstep/run/job/process.hpp"

#include <atomic>
#include <csignal>
#include <filesystem>
#include <limits>

#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/proc.hpp"

namespace lockstep::run {
namespace {

/// In seconds since the start.
std::atomic<double>& stop_time() {
  static constinit std::atomic<double> time = std::numeric_limits<double>::infinity();
  return time;
}

bool under_mpirun() {
  return io::environment("OMPI_COMM_WORLD_SIZE").has_value();
}

struct Launcher {
  pid_t pid = 0;
  /// Not mpirun itself, but its stand-in on another host.
  bool daemon = false;
};

/// The nearest ancestor that belongs to Open MPI.
std::optional<Launcher> find_launcher() {
  pid_t pid = getppid();
  while (const auto status = io::process_status(pid)) {
    for (const char* name : {"mpirun", "mpiexec", "orterun", "prterun"}) {
      if (status->name.starts_with(name)) return Launcher{pid};
    }
    if (status->name == "orted" || status->name == "prted") return Launcher{pid, true};
    pid = status->parent;
  }
  return std::nullopt;
}

int columns_of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

int allowed_cpus(pid_t pid) {
  cpu_set_t mask;
  return sched_getaffinity(pid, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 0;
}

}  // namespace

int terminal_columns(std::FILE* stream) {
  if (io::environment("TERM").value_or("dumb") == "dumb") return 0;
  if (!under_mpirun()) return columns_of(fileno(stream));
  if (isatty(STDOUT_FILENO) == 0) return 0;  // Redirected by a script that mpirun started.

  // mpirun gives every rank a pseudo-terminal wherever its own output goes, so look at mpirun's.
  const auto launcher = find_launcher();
  if (!launcher || launcher->daemon) return 0;
  const std::string output = fmt::format("/proc/{}/fd/{}", launcher->pid, fileno(stream));
  std::error_code ignored;
  if (!std::filesystem::is_character_file(output, ignored)) return 0;
  const io::Descriptor terminal(open(output.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  return columns_of(terminal.get());
}

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { stop_signalled() = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  // Ctrl-C also ends the `tee` that the output goes to.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

std::atomic<bool>& stop_signalled() {
  static constinit std::atomic<bool> flag = false;
  return flag;
}

double seconds_since_start() {
  static const Stopwatch since_first_call;
  return since_first_call.seconds();
}

void request_stop_in(double seconds) {
  stop_time() = seconds_since_start() + seconds;
}

double seconds_until_stop() {
  return stop_time() - seconds_since_start();
}

bool stop_requested() {
  return stop_signalled() || seconds_until_stop() <= 0;
}

void throw_if_stop_requested() {
  if (stop_requested()) {
    throw Error(ExitCode::run_again,
                fmt::format("{} came before training began. Run the same command again.",
                            stop_signalled() ? "A signal" : "The time limit"));
  }
}

void share_one_heap_if_limited() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  if (limit.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

Binding cpu_binding() {
  const auto launcher = under_mpirun() ? find_launcher() : std::nullopt;
  return {.own = allowed_cpus(0), .offered = launcher ? allowed_cpus(launcher->pid) : 0};
}

}  // namespace lockstep::run
