// NCCL's entry points: communicators, groups, and the memory that links take.

#include <algorithm>
#include <array>
#include <utility>

#include <unistd.h>

#include "simgpu/api/nccl_exchange.hpp"
#include "simgpu/core/gpu.hpp"
#include "simgpu/core/memory.hpp"
#include "simgpu/core/streams.hpp"

using namespace simgpu;

namespace {

/// As on a host with NVSwitch.
constexpr int kDefaultChannels = 32;
/// A link's buffers on one channel, in both directions.
constexpr std::size_t kLinkBytes = std::size_t{12} << 20U;

struct Group {
  int depth = 0;
  std::vector<Request> requests;
  ncclResult_t result = ncclSuccess;
};

thread_local Group group;

ncclResult_t refuse(ncclResult_t result, const std::string& why) {
  if (!why.empty()) complain("NCCL: " + why);
  return result;
}

bool add_links(ncclComm& own, int links) {
  const std::size_t bytes = kLinkBytes * links * own.channels;
  if (!take_memory(bytes)) return false;
  own.memory += bytes;
  count("MiB for NCCL's links", bytes >> 20U);
  return true;
}

/// A ring has one link and a tree three.
bool connect_rings(ncclComm& own) {
  return std::exchange(own.has_rings, true) || add_links(own, 4);
}

bool connect(const Request& request) {
  ncclComm& own = *request.communicator;
  if (request.call > Call::receive) return connect_rings(own);
  return request.peer == own.rank || !own.peers.insert(request.peer).second || add_links(own, 1);
}

void check_capture(const Request& request, Capture* capture) {
  ncclComm& own = *request.communicator;
  if (capture != nullptr && planted("capture")) {
    capture->invalid = true;
    fail(cudaErrorStreamCaptureInvalidated, "");
  }
  if (capture == nullptr && own.in_graph && setting("NCCL_GRAPH_MIXING_SUPPORT", "1") == "0" &&
      !known_to_host(latest_replay())) {
    fail(cudaErrorIllegalState, "a launch from the host during a replay, without graph mixing");
  }
  own.in_graph |= capture != nullptr;
}

const char* name_of(Call call) {
  if (call == Call::all_gather) return "ncclAllGather";
  if (call == Call::all_reduce) return "ncclAllReduce";
  return "ncclSend and ncclRecv";
}

ncclResult_t launch(const std::vector<Request>& requests) {
  if (requests.empty()) return ncclSuccess;
  const Request& first = requests.front();
  for (const Request& request : requests) {
    if (request.communicator != first.communicator || request.stream != first.stream) {
      unsupported("an NCCL group over several communicators or streams");
    }
  }
  const std::string name = name_of(first.call);
  const auto lock = lock_device();
  try {
    require_health();
    Capture* capture = stream_of(first.stream).capture.get();
    check_capture(first, capture);
    if (!std::ranges::all_of(requests, connect)) return ncclUnhandledCudaError;
    const auto issue = [name, requests, captured = capture != nullptr,
                        user = first.communicator->users] {
      count(captured ? name + " from a graph" : name);
      return start_exchange(requests, captured);
    };
    submit(first.stream, std::make_shared<Work>(Work{name, issue}));
    return ncclSuccess;
  } catch (const Fault& fault) {
    return refuse(ncclUnhandledCudaError, fault.message);
  }
}

/// 0 for a type that is not simulated.
std::size_t element_bytes(ncclDataType_t type) {
  if (type == ncclUint8) return 1;
  if (type == ncclFloat32) return 4;
  return type == ncclFloat64 ? 8 : 0;
}

ncclResult_t add_request(Request request, std::size_t count) {
  const ncclDataType_t type = request.type;
  const std::size_t size = element_bytes(type);
  if (size == 0 || (size == 1 && request.call == Call::all_reduce))
    unsupported(text("NCCL's type ", type));
  request.bytes = count * size;
  ncclGroupStart();
  const ncclComm* own = request.communicator;
  if (own == nullptr || own->closed || request.peer < 0 || request.peer >= own->ranks) {
    group.result = refuse(ncclInvalidArgument, "no such communicator or peer");
  } else if (count > 0 || request.call <= Call::receive) {
    group.requests.push_back(request);
  }
  return ncclGroupEnd();
}

/// As in NCCL, this waits for every graph that uses the communicator to be destroyed.
ncclResult_t release_when_unused(ncclComm_t communicator) {
  while (communicator->users.use_count() > 1) usleep(10000);
  const auto lock = lock_device();
  communicator->closed = true;
  communicator->links.leave();
  return_memory(std::exchange(communicator->memory, 0));
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = nccl_version();
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  thread_local std::string message;
  return (message = text("simulated NCCL result ", result)).c_str();
}

const char* ncclGetLastError(ncclComm_t) {
  return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::snprintf(id->internal, sizeof(id->internal), "/simgpu-%d-%u", getpid(),
                std::random_device{}());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (rank < 0 || rank >= ranks ||
      !std::string_view(id.internal, sizeof(id)).starts_with("/simgpu-")) {
    return refuse(ncclInvalidArgument, "no such rank or id");
  }
  const std::size_t place =
      std::hash<std::string>{}(text(setting("NCCL_HOSTID", ""), ' ', gpu().current));
  const bool capped = config != nullptr && config->maxCTAs != NCCL_CONFIG_UNDEF_INT;
  ncclComm& own = *(*communicator = new ncclComm{
                        ranks,
                        rank,
                        {id.internal, ranks, rank, place},
                        capped ? std::min(config->maxCTAs, kDefaultChannels) : kDefaultChannels});
  if (!own.links.places_differ()) return refuse(ncclInvalidUsage, "two ranks are on one GPU");
  count("communicators");
  const auto lock = lock_device();
  const bool at_once = setting("NCCL_RUNTIME_CONNECT", "1") == "0";
  return !at_once || connect_rings(own) ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  const auto lock = lock_device();
  if (communicator->closed) return refuse(ncclInvalidArgument, "the communicator has been closed");
  *state = communicator->peer_lost ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  if (communicator == nullptr) return ncclSuccess;
  if (communicator->closed) return refuse(ncclInvalidArgument, "the communicator has been closed");
  return release_when_unused(communicator);
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  {
    const auto lock = lock_device();
    communicator->closed = true;
    communicator->links.leave();
  }
  return release_when_unused(communicator);
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return refuse(ncclInvalidUsage, "no group is open");
  if (--group.depth > 0) return group.result;
  const Group whole = std::exchange(group, {});
  return whole.result == ncclSuccess ? launch(whole.requests) : whole.result;
}

ncclResult_t ncclSend(const void* source, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add_request({Call::send, source, nullptr, 0, type, peer, communicator, stream}, count);
}

ncclResult_t ncclRecv(void* target, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add_request({Call::receive, nullptr, target, 0, type, peer, communicator, stream}, count);
}

ncclResult_t ncclAllGather(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return add_request({Call::all_gather, source, target, 0, type, 0, communicator, stream}, count);
}

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  if (operation != ncclSum) unsupported("NCCL's reductions other than the sum");
  return add_request({Call::all_reduce, source, target, 0, type, 0, communicator, stream}, count);
}
