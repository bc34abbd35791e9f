#include "comm/cuda/communicators.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <thread>

#include "lockstep/base/activity.hpp"
#include "lockstep/device/cuda/runtime.hpp"

#include "comm/nccl_settings.hpp"

namespace lockstep::comm {
namespace {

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
  device::cuda::fail(fmt::format("NCCL failed while {}: {}. {}", doing, ncclGetErrorString(result),
                                 ncclGetLastError(nullptr)));
}

Communicators::Communicators(World& world, device::Device& device)
    : world_(world), device_(device) {
  if (world.size() == 1) return;
  require_room();
  if (prepare_environment()) communicators_.push_back(open(kStatisticsChannels));
  communicators_.push_back(open(kGradientChannels));
  device.while_waiting([this] { poll(); });
  device.share_decisions([this](const std::string& own) -> std::string {
    const std::vector<std::string> all = world_.all_gather(own);
    const auto first = std::ranges::find_if_not(all, &std::string::empty);
    return first == all.end() ? "" : fmt::format("rank {}: {}", first - all.begin(), *first);
  });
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
  device_.share_decisions(nullptr);
  // After a failure of this rank alone, broken links would reach the others before its message.
  if (stuck || std::uncaught_exceptions() == 0) {
    close_all(communicators_, stuck ? ncclCommAbort : ncclCommDestroy);
  }
}

void Communicators::require_room() {
  const std::size_t needed = gpu_buffer_bytes(world_.size());
  const std::size_t left = device_.free_bytes(1);
  if (left >= needed) return;
  const std::string crowding = device_.crowding();
  throw Failure("{} NCCL needs about {} MiB on it to connect {} ranks, and {} are left.",
                crowding.empty() ? "The GPU is full." : crowding, needed >> 20U, world_.size(),
                left >> 20U);
}

bool Communicators::prepare_environment() {
  NcclVersions versions;
  check(ncclGetVersion(&versions.nccl), "asking for its version");
  cudaDriverGetVersion(&versions.driver);
  const char* order = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  const bool wanted = order == nullptr || std::string_view(order) == "1";
  const bool overlap = !world_.any(!wanted || !can_overlap(versions));

  const std::vector<std::string> hosts = world_.all_gather(world_.host());
  const std::vector<std::string> gpus = world_.all_gather(device_.info().uuid);
  shared_gpus_ = shares_gpus({hosts, gpus});
  const NcclSettings settings = nccl_settings({hosts, gpus}, world_.rank(), overlap);
  for (const auto& [name, value] : settings.required) setenv(name.c_str(), value.c_str(), 1);
  for (const auto& [name, value] : settings.defaults) setenv(name.c_str(), value.c_str(), 0);
  return overlap;
}

ncclComm_t Communicators::open(int channels) {
  ncclUniqueId id{};
  if (world_.is_root()) check(ncclGetUniqueId(&id), "making an id");
  world_.broadcast(std::as_writable_bytes(std::span(&id, 1)));
  // NCCL's wait cannot be interrupted, so no rank enters it before all have come this far.
  world_.barrier();
  const ActivityScope activity("connecting the GPUs");
  const Waiting waiting;
  ncclComm_t communicator = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = channels;
  check(ncclCommInitRankConfig(&communicator, world_.size(), id, world_.rank(), &config),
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
