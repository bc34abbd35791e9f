#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lockstep/device/device.hpp"

namespace lockstep::device {

inline constexpr std::size_t kStreams = 3;

struct Command {
  enum class Kind { launch, record, wait };

  Kind kind = Kind::launch;
  Stream stream = Stream::main;
  /// The index of the launch, or of the event.
  std::size_t index = 0;
};

/// Commands for streams that each run in order. Every event is recorded once, before its waits.
struct Schedule {
  std::vector<Command> commands;
  std::size_t events = 0;
};

/// Honours each `after` edge, with a wait only where no earlier one implies it. The other streams
/// fork from the main one and join it at the end, as capturing a CUDA graph requires.
Schedule schedule(std::span<const Launch> launches);

}  // namespace lockstep::device
