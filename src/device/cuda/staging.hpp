#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "lockstep/device/cuda/runtime.hpp"

namespace lockstep::device::cuda {

/// Copies on the main stream through a ring of pinned host memory. With pageable memory CUDA would
/// block the host, and could not be interrupted.
///
/// A large upload crosses the bus at once, beside whatever is running, into a twin of the ring on
/// the GPU. Only the quick copy from there waits for its turn.
class Staging {
 public:
  explicit Staging(std::shared_ptr<Streams> streams);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  void upload(std::byte* target, std::span<const std::byte> source);
  void download(std::span<std::byte> target, const std::byte* source);

 private:
  /// At least one byte and at most `bytes`, which no copy in flight uses.
  std::span<std::byte> take(std::size_t bytes);

  std::shared_ptr<Streams> streams_;
  /// After the last upload from each segment of the ring.
  std::vector<Event> uploaded_;
  Event crossed_;
  void* ring_ = nullptr;
  void* twin_ = nullptr;
  std::size_t segment_ = 0;
  std::size_t used_ = 0;
};

}  // namespace lockstep::device::cuda
