#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

// The ways that messages really take, from what the kernel and the libraries record.

namespace lockstep::tools {

/// Bytes, by network interface or by RDMA port, such as "mlx5_0/1".
using Counters = std::map<std::string, double>;

/// What this host has sent so far, from the proc and sys folders below `root`.
Counters read_counters(const std::filesystem::path& root = "/");

/// The interfaces and ports whose count rose by a fair part of `sent`, the bytes sent in between.
std::set<std::string> carriers(const Counters& before, const Counters& after, double sent);

/// "TCP on eth0", "RDMA on mlx5_0/1".
std::string describe_carriers(const std::set<std::string>& names);

/// Names the transport components in a memory map, such as "btl tcp, pml ob1". Open MPI unloads
/// those that it cannot use. Empty if they are built into the library.
std::string mpi_components(const std::string& memory_map);

/// The links that NCCL's log says it opened, and the network devices that it chose.
std::string nccl_routes(const std::string& log);

/// Has NCCL log to a temporary file. It must exist before NCCL is first called.
class NcclLog {
 public:
  NcclLog();
  ~NcclLog();
  NcclLog(const NcclLog&) = delete;
  NcclLog& operator=(const NcclLog&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Empty if it cannot be read. Unlike io::read_file, this serves for files of the kernel.
std::string contents(const std::filesystem::path& file);

std::string listed(const std::set<std::string>& items);

}  // namespace lockstep::tools
