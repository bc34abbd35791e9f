#pragma once

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <string_view>

#include <cuda_runtime_api.h>

#include "lockstep/device/device.hpp"
#include "lockstep/device/planning/schedule.hpp"

namespace lockstep::device::cuda {

/// Throws a Failure with the message. Libraries seldom say that memory was what they lacked, so it
/// begins by saying that the GPU is full, if it is.
[[noreturn]] void fail(std::string_view message);

/// Fails with what was being done.
void check(cudaError_t status, std::string_view doing);

/// For a library call that failed with no clear cause. Throws Refusal, unless the GPU is full or
/// broken: trying another algorithm would then give this rank other bits than the rest.
[[noreturn]] void refuse(std::string_view message);

/// What is true of the address of every lane, up to the 16 bytes that tensor cores ask for.
std::size_t lane_alignment(std::size_t lane_bytes);

/// Of the thread's GPU.
Index multiprocessors();
/// The most shared memory that a block can have there.
std::size_t most_shared_bytes();

using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;
Event make_event();

/// The device's streams, and the only place where the host waits for them.
///
/// CUDA's own waits cannot be interrupted, and a collective whose peer has failed never ends. So
/// waits poll, and once one has thrown, all later ones throw the same.
class Streams {
 public:
  Streams();

  cudaStream_t operator[](Stream stream) const;
  Queue queue(Stream stream) const;
  /// For copies from the host that run beside a Program. The main stream waits for each.
  cudaStream_t uploads() const { return uploads_.get(); }

  void while_waiting(std::function<void()> poll) { poll_ = std::move(poll); }
  void wait_for(cudaEvent_t event);
  /// Every Program joins the other streams to the main one.
  void wait_for_main();

  void replay(cudaGraphExec_t graph);
  /// Waits only if a replay may still be running.
  void finish_replays();

  /// Waits, and says whether that worked. Calls that free memory wait for the GPU themselves, so
  /// destructors ask this first, and otherwise leave the memory to the end of the process.
  bool settled() noexcept;

 private:
  using Handle = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

  static Handle make_stream(Stream stream);
  void wait_until(const std::function<cudaError_t()>& query);

  std::array<Handle, kStreams> streams_;
  Handle uploads_;
  std::function<void()> poll_;
  std::exception_ptr failure_;
  bool replaying_ = false;
};

}  // namespace lockstep::device::cuda
