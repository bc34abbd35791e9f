#include "lockstep/device/cuda/runtime.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <thread>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/error.hpp"

#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {

namespace {

constexpr std::size_t kNearlyFull = std::size_t{256} << 20U;

[[noreturn]] void fail_as_full(std::string_view how_full, std::string_view message) {
  throw Failure(
      "The GPU is full{}. End what else nvidia-smi shows on it, or take less of it with "
      "--memory-limit, a smaller batch or more ranks. ({})",
      how_full, message);
}

/// Says whether the GPU still answers.
bool fail_if_full(std::string_view message) {
  std::size_t free = 0;
  std::size_t total = 0;
  const cudaError_t status = cudaMemGetInfo(&free, &total);
  cudaGetLastError();  // Or the next kernel launch would report it as its own.
  if (status == cudaErrorMemoryAllocation) fail_as_full("", message);
  if (status == cudaSuccess && free < kNearlyFull) {
    fail_as_full(fmt::format(": {} of {} MiB are free", free >> 20U, total >> 20U), message);
  }
  return status == cudaSuccess;
}

int attribute_of_gpu(cudaDeviceAttr attribute) {
  int gpu = 0;
  int value = 0;
  check(cudaGetDevice(&gpu), "asking about the GPU");
  check(cudaDeviceGetAttribute(&value, attribute, gpu), "asking about the GPU");
  return value;
}

}  // namespace

void fail(std::string_view message) {
  fail_if_full(message);
  throw Failure("{}", message);
}

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  fail(fmt::format("CUDA failed while {}: {}", doing, cudaGetErrorString(status)));
}

void refuse(std::string_view message) {
  if (!fail_if_full(message)) throw Failure("{}", message);
  throw Refusal("{}", message);
}

std::size_t lane_alignment(std::size_t lane_bytes) {
  return std::gcd(lane_bytes, std::size_t{16});
}

Index multiprocessors() {
  return attribute_of_gpu(cudaDevAttrMultiProcessorCount);
}

std::size_t most_shared_bytes() {
  return attribute_of_gpu(cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  return {event, cudaEventDestroy};
}

Streams::Handle Streams::make_stream(Stream stream) {
  // Lower numbers go first. Other ranks wait for the exchange; nothing waits for the side stream.
  int last = 0;
  int first = 0;
  check(cudaDeviceGetStreamPriorityRange(&last, &first), "asking for stream priorities");
  int priority = std::max(first, last - 1);
  if (stream == Stream::side) priority = last;
  if (stream == Stream::exchange) priority = first;

  cudaStream_t handle = nullptr;
  check(cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, priority),
        "creating a stream");
  return {handle, cudaStreamDestroy};
}

Streams::Streams()
    : streams_{make_stream(Stream::main), make_stream(Stream::side), make_stream(Stream::exchange)},
      uploads_(make_stream(Stream::main)) {}

cudaStream_t Streams::operator[](Stream stream) const {
  return streams_.at(static_cast<std::size_t>(stream)).get();
}

Queue Streams::queue(Stream stream) const {
  return {.kind = Queue::Kind::cuda, .stream = (*this)[stream]};
}

void Streams::wait_for(cudaEvent_t event) {
  wait_until([&] { return cudaEventQuery(event); });
}

void Streams::wait_for_main() {
  wait_until([&] { return cudaStreamQuery((*this)[Stream::main]); });
  replaying_ = false;
}

void Streams::replay(cudaGraphExec_t graph) {
  check(cudaGraphLaunch(graph, (*this)[Stream::main]), "replaying a graph");
  replaying_ = true;
}

void Streams::finish_replays() {
  if (replaying_) wait_for_main();
}

bool Streams::settled() noexcept {
  try {
    // Each, since a Program or an upload that threw has not joined them.
    wait_until([&] { return cudaStreamQuery(uploads_.get()); });
    for (const Handle& stream : streams_) wait_until([&] { return cudaStreamQuery(stream.get()); });
    return true;
  } catch (...) {
    return false;
  }
}

void Streams::wait_until(const std::function<cudaError_t()>& query) {
  using Clock = std::chrono::steady_clock;
  // A sleep would add its length to a short step, and spinning through a long one wastes a core.
  constexpr auto kSpin = std::chrono::milliseconds(20);
  constexpr auto kSleep = std::chrono::microseconds(100);
  constexpr auto kBetweenPolls = std::chrono::milliseconds(1);

  if (failure_) std::rethrow_exception(failure_);
  try {
    const Waiting waiting;
    const auto start = Clock::now();
    auto next_poll = start + kBetweenPolls;
    cudaError_t status = query();
    for (; status == cudaErrorNotReady; status = query()) {
      cudaGetLastError();  // "Not ready" is no error for the next kernel launch to find.
      const auto now = Clock::now();
      if (poll_ && now >= next_poll) {
        poll_();
        next_poll = now + kBetweenPolls;
      }
      if (now - start < kSpin) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kSleep);
      }
    }
    check(status, "the GPU was working (CUDA_LAUNCH_BLOCKING=1 names the launch)");
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

}  // namespace lockstep::device::cuda
