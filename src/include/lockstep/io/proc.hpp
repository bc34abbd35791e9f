#pragma once

#include <optional>
#include <string>

#include <sys/types.h>

namespace lockstep::io {

/// From /proc/PID/stat.
struct ProcessStatus {
  std::string name;
  char state = '?';
  pid_t parent = 0;
  /// In clock ticks since boot. It tells a process from a later one with the same pid.
  std::string start_time;
};

std::optional<ProcessStatus> process_status(pid_t pid);

}  // namespace lockstep::io
