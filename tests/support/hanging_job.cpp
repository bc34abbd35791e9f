// A job with a watchdog, which hangs, or only seems to, in the way that its argument names.

#include <array>
#include <csignal>
#include <iostream>
#include <string>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/error.hpp"
#include "lockstep/comm/world.hpp"

namespace {

using namespace std::chrono_literals;
using lockstep::comm::World;

constexpr auto kTimeout = 4s;

void report(const char* message) {
  std::cout << message << '\n' << std::flush;
}

void read_for_ever() {
  std::array<int, 2> ends{};
  char byte = 0;
  if (pipe(ends.data()) != 0 || read(ends[0], &byte, 1) != 0) report("the read ended");
}

/// As a rank does whose GPU never finishes.
void wait_for_device(World& world) {
  const lockstep::Waiting waiting;
  while (true) {
    world.poll();
    std::this_thread::sleep_for(1ms);
  }
}

void suspend_for(std::chrono::milliseconds time) {
  const pid_t rank = getpid();
  const pid_t scheduler = fork();
  if (scheduler < 0) throw lockstep::Failure("cannot fork");
  if (scheduler == 0) {
    kill(rank, SIGSTOP);
    std::this_thread::sleep_for(time);
    kill(rank, SIGCONT);
    _exit(0);
  }
  // A sleep that began only after the suspension would be a real hang.
  waitpid(scheduler, nullptr, 0);
}

/// As a scheduler does, which reaches its hosts in turn. The rank that stops first also goes on
/// last, so the others wake to its silence, with no sign of life left to read.
void suspend_job(bool stops_first) {
  constexpr auto kLag = 500ms;
  if (!stops_first) std::this_thread::sleep_for(kLag);
  suspend_for(kTimeout * 5 / 4 + (stops_first ? 2 * kLag : 0ms));
}

void work(World& world, const std::string& scenario, bool culprit) {
  const lockstep::ActivityScope activity("testing");
  // Time for the others to hear of the phase.
  std::this_thread::sleep_for(1s);
  world.barrier();
  if (scenario == "frozen" && culprit) std::raise(SIGSTOP);
  if (scenario == "stuck" && culprit) read_for_ever();
  if (scenario == "device") wait_for_device(world);
  if (scenario == "slow") suspend_job(culprit);
  for (auto worked = 0ms; scenario == "slow" && culprit && worked < kTimeout * 3 / 2;
       worked += 100ms) {
    std::this_thread::sleep_for(100ms);
  }
  world.barrier();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  World world({.hang_timeout = kTimeout.count(), .report = report});
  try {
    work(world, argv[1], std::to_string(world.rank()) == argv[2]);
    return 0;
  } catch (const std::exception& caught) {
    const lockstep::Error error = world.fail(caught);
    if (world.speaks()) report(error.what());
    return static_cast<int>(error.code());
  }
}
