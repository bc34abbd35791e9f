#include "comm/cuda/communicators.hpp"

#include <chrono>
#include <cstdlib>
#include <future>
#include <thread>

#include "lockstep/base/activity.hpp"

#include "comm/nccl_settings.hpp"

namespace lockstep::comm {
namespace {

constexpr int kFirstWithLaunchOrder = NCCL_VERSION(2, 26, 0);

/// Closing waits for other ranks and for every graph that uses the communicator, and neither may
/// come. So each is closed by a thread of its own, which is left behind if it takes too long.
void close_all(const std::vector<ncclComm_t>& communicators, ncclResult_t (*close)(ncclComm_t)) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  std::vector<std::future<ncclResult_t>> closed;
  for (ncclComm_t communicator : communicators) {
    std::packaged_task<ncclResult_t(ncclComm_t)> task(close);
    closed.push_back(task.get_future());
    std::thread(std::move(task), communicator).detach();
    // Aborts must all start at once: one communicator's kernel may be queued behind the other's.
    if (close != ncclCommAbort) closed.back().wait_until(deadline);
  }
  for (const auto& result : closed) result.wait_until(deadline);
}

}  // namespace

void check(ncclResult_t result, std::string_view doing) {
  if (result == ncclSuccess) return;
  throw Failure("NCCL failed while {}: {}. {}", doing, ncclGetErrorString(result),
                ncclGetLastError(nullptr));
}

Communicators::Communicators(World& world, device::Device& device)
    : world_(world), device_(device) {
  if (world.size() == 1) return;
  prepare_environment();
  check(ncclGetVersion(&version_), "asking for its version");
  const bool one_order = world.any(!keeps_launch_order());
  communicators_.push_back(open());
  if (!one_order) communicators_.push_back(open());
  device.while_waiting([this] { poll(); });
}

Communicators::~Communicators() {
  if (communicators_.empty()) return;
  bool stuck = false;
  try {
    device_.synchronize();
  } catch (...) {
    stuck = true;
  }
  device_.while_waiting(nullptr);
  // After a failure of this rank alone, broken links would reach the others before its message.
  if (stuck || std::uncaught_exceptions() == 0) {
    close_all(communicators_, stuck ? ncclCommAbort : ncclCommDestroy);
  }
}

void Communicators::prepare_environment() {
  const std::vector<std::string> hosts = world_.all_gather(world_.host());
  const std::vector<std::string> gpus = world_.all_gather(device_.info().uuid);
  shared_gpus_ = shares_gpus({hosts, gpus});
  const NcclSettings settings = nccl_settings({hosts, gpus}, world_.rank());
  for (const auto& [name, value] : settings.required) setenv(name.c_str(), value.c_str(), 1);
  for (const auto& [name, value] : settings.defaults) setenv(name.c_str(), value.c_str(), 0);
}

bool Communicators::keeps_launch_order() const {
  const char* setting = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  return version_ >= kFirstWithLaunchOrder && setting != nullptr &&
         std::string_view(setting) == "1";
}

ncclComm_t Communicators::open() {
  ncclUniqueId id{};
  if (world_.is_root()) check(ncclGetUniqueId(&id), "making an id");
  world_.broadcast(std::as_writable_bytes(std::span(&id, 1)));
  // NCCL's wait cannot be interrupted, so no rank enters it before all have come this far.
  world_.barrier();
  const Phase phase("connecting the GPUs");
  const Waiting waiting;
  ncclComm_t communicator = nullptr;
  check(ncclCommInitRank(&communicator, world_.size(), id, world_.rank()),
        "connecting the ranks (NCCL_DEBUG=INFO shows how it tried)");
  return communicator;
}

void Communicators::poll() const {
  world_.poll();
  for (ncclComm_t communicator : communicators_) {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator, &state), "checking its links");
    if (state != ncclInProgress) check(state, "moving data between ranks");
  }
}

}  // namespace lockstep::comm
