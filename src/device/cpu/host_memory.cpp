#include "lockstep/device/cpu/host_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

#include "lockstep/base/cgroup.hpp"

namespace lockstep::device::cpu {

std::size_t available_host_memory(const std::filesystem::path& root) {
  std::size_t available = std::numeric_limits<std::size_t>::max();
  std::ifstream words(root / "proc/meminfo");
  std::size_t number = 0;
  for (std::string word; words >> word;) {
    if (word == "MemAvailable:" && words >> number) available = number << 10U;
  }
  // Not less the group's usage, which is mostly page cache. Without a limit the file says "max".
  for (const std::filesystem::path& group : cgroup_folders("memory", root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::ifstream(group / file) >> number) available = std::min(available, number);
    }
  }
  return available;
}

}  // namespace lockstep::device::cpu
