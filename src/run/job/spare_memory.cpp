#include "run/job/spare_memory.hpp"

#include <cstdlib>
#include <fstream>
#include <limits>

#include <pthread.h>
#include <sys/resource.h>

#include "lockstep/base/cgroup.hpp"
#include "lockstep/device/cpu/host_memory.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::run {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
/// The threads that save, report and keep watch.
constexpr int kServiceThreads = 4;

/// What the kernel cannot take back from a cgroup, of either version.
std::size_t held_by(const std::filesystem::path& group) {
  std::size_t own = 0;
  std::size_t with_children = 0;
  std::ifstream lines(group / "memory.stat");
  std::string name;
  for (std::size_t bytes = 0; lines >> name >> bytes;) {
    if (name == "anon" || name == "shmem") own += bytes;
    if (name == "total_rss" || name == "total_shmem") with_children += bytes;
  }
  return std::max(own, with_children);
}

std::size_t variable(const char* name) {
  return std::strtoull(io::environment(name).value_or("0").c_str(), nullptr, 10);
}

/// The memory that Slurm gave the job here. Not every cluster enforces it with a cgroup.
std::size_t granted_by_slurm() {
  for (const std::size_t granted :
       {variable("SLURM_MEM_PER_NODE"),
        variable("SLURM_MEM_PER_CPU") * variable("SLURM_CPUS_ON_NODE"),
        variable("SLURM_MEM_PER_GPU") * variable("SLURM_GPUS_ON_NODE")}) {
    if (granted > 0) return granted * kMebibyte;
  }
  return std::numeric_limits<std::size_t>::max();
}

std::size_t stack_bytes() {
  pthread_attr_t defaults;
  std::size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

}  // namespace

std::size_t spare_host_memory(const std::filesystem::path& root) {
  std::size_t spare = std::min(device::cpu::available_host_memory(root), granted_by_slurm());
  for (const std::filesystem::path& group : cgroup_folders("memory", root)) {
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      std::size_t limit = 0;
      if (std::ifstream(group / file) >> limit)
        spare = std::min(spare, minus_or_zero(limit, held_by(group)));
    }
  }
  return spare;
}

std::size_t spare_address_space(int threads) {
  std::size_t spare = std::numeric_limits<std::size_t>::max();
  std::ifstream words("/proc/self/status");
  for (std::string word; words >> word;) {
    rlimit limit{};
    std::size_t kibibytes = 0;
    if ((word != "VmSize:" && word != "VmData:") || !(words >> kibibytes)) continue;
    getrlimit(word == "VmSize:" ? RLIMIT_AS : RLIMIT_DATA, &limit);
    spare = std::min(spare, minus_or_zero(limit.rlim_cur, kibibytes << 10U));
  }
  return minus_or_zero(spare, (kServiceThreads + threads) * stack_bytes());
}

}  // namespace lockstep::run
