#include "device/planning/timing.hpp"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

namespace lockstep::device {

double time_in_program(Device& device, const std::function<void(const Queue&)>& work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRepeats = 4;
  std::vector<Launch> launches(kRepeats, {.name = "trial", .run = work});
  for (std::size_t i = 1; i < launches.size(); ++i) launches[i].after = {i - 1};
  const auto program = device.compile(std::move(launches));

  // A GPU's first two runs prepare the replay, and lose to the later ones.
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < 4; ++run) {
    const auto start = Clock::now();
    program->run();
    device.synchronize();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best / kRepeats;
}

}  // namespace lockstep::device
