#pragma once

#include <set>
#include <vector>

#include <nccl.h>

#include "simgpu/api/links.hpp"
#include "simgpu/core/scheduler.hpp"

struct ncclComm {
  int ranks;
  int rank;
  simgpu::Links links;
  int channels;
  /// Each launch holds a copy, in a queue or in a graph.
  std::shared_ptr<int> users = std::make_shared<int>();
  /// The peers that it has buffers for, and whether it has those of rings and trees.
  std::set<int> peers;
  bool has_rings = false;
  std::size_t memory = 0;
  bool in_graph = false;
  std::uint64_t issued = 0;
  std::uint64_t ended = 0;
  bool closed = false;
  bool peer_lost = false;
};

/// NCCL's transfers between the processes of one host. A send ends only when its receive has run,
/// each communicator works in the host's order, and every message says what call it belongs to.
namespace simgpu {

enum class Call : std::uint64_t { send, receive, all_gather, all_reduce };

struct Request {
  Call call;
  const void* source;
  void* target;
  std::size_t bytes;
  ncclDataType_t type;
  int peer;
  ncclComm_t communicator;
  cudaStream_t stream;
};

int nccl_version();

/// One launch of a group of requests on one communicator.
Step start_exchange(const std::vector<Request>& requests, bool captured);

}  // namespace simgpu
