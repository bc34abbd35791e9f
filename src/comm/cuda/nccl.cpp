#include "comm/nccl.hpp"

#include <algorithm>
#include <vector>

#include "lockstep/base/activity.hpp"
#include "lockstep/device/cuda/simulator.hpp"
#include "lockstep/device/kernels/copy.hpp"

#include "comm/cuda/communicators.hpp"
#include "comm/link_check.hpp"

namespace lockstep::comm {
namespace {

cudaStream_t stream_of(const device::Queue& queue) {
  return static_cast<cudaStream_t>(queue.stream);
}

bool runs(const device::Queue& queue) {
  return queue.kind == device::Queue::Kind::cuda;
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(World& world, device::Device& device)
      : communicators_(world, device),
        device_(&device),
        rank_(world.rank()),
        ranks_(world.size()) {}

  void all_gather(const device::Queue& queue, Channel channel, const void* send, void* receive,
                  std::size_t bytes) override {
    if (!runs(queue) || bytes == 0) return;
    // Each step of NCCL's ring waits for every rank on a GPU to have had its turn there.
    if (ranks_ == 1 || communicators_.shared_gpus()) {
      return gather_directly(queue, channel, send, static_cast<std::byte*>(receive), bytes);
    }
    check(
        ncclAllGather(send, receive, bytes, ncclUint8, communicator_for(channel), stream_of(queue)),
        "gathering");
  }

  void exchange(const device::Queue& queue, Channel channel, std::span<const Send> sends,
                std::span<const Receive> receives) override {
    if (!runs(queue)) return;
    copy_to_self(queue, sends, receives);
    if (ranks_ == 1) return;

    ncclComm_t communicator = communicator_for(channel);
    cudaStream_t stream = stream_of(queue);
    check(ncclGroupStart(), "exchanging");
    ncclResult_t result = ncclSuccess;
    for (const auto& [peer, data, bytes] : sends) {
      if (peer == rank_ || result != ncclSuccess) continue;
      result = ncclSend(data, bytes, ncclUint8, peer, communicator, stream);
    }
    for (const auto& [peer, data, bytes] : receives) {
      if (peer == rank_ || result != ncclSuccess) continue;
      result = ncclRecv(data, bytes, ncclUint8, peer, communicator, stream);
    }
    // The group is closed even after an error.
    check(ncclGroupEnd(), "exchanging");
    check(result, "exchanging");
  }

  void all_reduce(const device::Queue& queue, Channel channel, void* data, Index count,
                  DType dtype) override {
    if (dtype != DType::f32 && dtype != DType::f64) {
      throw Failure("NCCL is not asked to add {} values", to_string(dtype));
    }
    if (!runs(queue) || ranks_ == 1) return;
    check(ncclAllReduce(data, data, count, dtype == DType::f32 ? ncclFloat32 : ncclFloat64, ncclSum,
                        communicator_for(channel), stream_of(queue)),
          "adding");
  }

  bool asynchronous() const override { return communicators_.independent(); }

  std::string describe() const override {
    if (ranks_ == 1) return "copies on one GPU";
    return fmt::format("NCCL {}{}{}", nccl_version(),
                       asynchronous() ? "" : ", one collective at a time",
                       communicators_.shared_gpus() ? ", between ranks that share a GPU" : "");
  }

 private:
  /// Without graph mixing, NCCL takes no launch from the host while a graph that uses it runs.
  ncclComm_t communicator_for(Channel channel) {
    device_->finish_replays();
    return communicators_[channel];
  }

  void gather_directly(const device::Queue& queue, Channel channel, const void* send,
                       std::byte* receive, std::size_t bytes) {
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < ranks_; ++peer) {
      sends.push_back({peer, send, bytes});
      receives.push_back({peer, receive + peer * bytes, bytes});
    }
    exchange(queue, channel, sends, receives);
  }

  void copy_to_self(const device::Queue& queue, std::span<const Send> sends,
                    std::span<const Receive> receives) const {
    auto receive = receives.begin();
    for (const Send& send : sends) {
      if (send.peer != rank_) continue;
      receive = std::ranges::find(receive, receives.end(), rank_, &Receive::peer);
      if (receive == receives.end() || receive->bytes != send.bytes) {
        throw Failure("a rank sends itself {} bytes that it does not receive", send.bytes);
      }
      if (receive->data != send.data) {
        device::copy_bytes(queue, send.data, receive->data, send.bytes);
      }
      ++receive;
    }
  }

  Communicators communicators_;
  device::Device* device_;
  int rank_;
  int ranks_;
};

}  // namespace

std::string nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return device::cuda::marked_if_simulated(
      fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100));
}

std::unique_ptr<Transport> connect_nccl(World& world, device::Device& device) {
  auto transport = std::make_unique<NcclTransport>(world, device);
  // NCCL opens a link to a peer on first use, takes memory, and blocks until the peer does too.
  // That is best done now, while all ranks are known to be alive.
  const ActivityScope activity("connecting the GPUs");
  const Waiting waiting;
  if (world.size() > 1) check_links(*transport, device, world.rank(), world.size());
  return transport;
}

}  // namespace lockstep::comm
