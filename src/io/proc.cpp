#include "lockstep/io/proc.hpp"

#include <fstream>
#include <sstream>

#include <fmt/format.h>

namespace lockstep::io {

std::optional<ProcessStatus> process_status(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;

  ProcessStatus status{.name = line.substr(open + 1, close - open - 1)};
  std::istringstream fields(line.substr(close + 1));
  fields >> status.state >> status.parent;
  constexpr int kStartTimeField = 22;
  for (int field = 5; field <= kStartTimeField; ++field) fields >> status.start_time;
  return status;
}

}  // namespace lockstep::io
