#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/device.hpp"

namespace lockstep::comm {

class World;

/// All ranks make the same calls in the same order. Calls on different channels may overlap.
enum class Channel {
  /// Small and urgent: batch-norm sums, gathered features.
  statistics,
  gradients,
};

struct Send {
  int peer = 0;
  const void* data = nullptr;
  std::size_t bytes = 0;
};

struct Receive {
  int peer = 0;
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// Moves device memory between ranks, in the order of the queue.
class Transport {
 public:
  virtual ~Transport() = default;

  /// `receive` takes `bytes` from each rank in turn. `send` may be this rank's own part of it.
  virtual void all_gather(const device::Queue& queue, Channel channel, const void* send,
                          void* receive, std::size_t bytes) = 0;

  /// All the transfers, as one group. Those between two ranks pair up in their order, and a rank
  /// may be its own peer. None is empty.
  virtual void exchange(const device::Queue& queue, Channel channel, std::span<const Send> sends,
                        std::span<const Receive> receives) = 0;

  /// The library's sum of f32 or f64 values, in place. Its order is not fixed, so only
  /// `lanes: ranks` uses it.
  virtual void all_reduce(const device::Queue& queue, Channel channel, void* data, Index count,
                          DType dtype) = 0;

  /// Whether a call returns before it is done, so that the two channels can overlap.
  virtual bool asynchronous() const = 0;

  /// The library and its version.
  virtual std::string describe() const = 0;
};

/// MPI for a CPU device, NCCL for a CUDA device. Collective; both arguments must outlive it.
///
/// NCCL's links are opened and checked here, and have taken their memory when this returns.
std::unique_ptr<Transport> connect(World& world, device::Device& device);

/// An estimate of what `connect` takes from each GPU, for planning without the other ranks.
std::size_t gpu_buffer_bytes(int ranks);

}  // namespace lockstep::comm
