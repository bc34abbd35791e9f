#include "device/cuda/staging.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace lockstep::device::cuda {
namespace {

constexpr std::size_t kSegments = 16;
constexpr std::size_t kSegmentBytes = std::size_t{4} << 20U;
/// Less than this crosses the bus in about the time that a second copy takes.
constexpr std::size_t kLargeUpload = std::size_t{64} << 10U;

}  // namespace

Staging::Staging(std::shared_ptr<Streams> streams)
    : streams_(std::move(streams)), crossed_(make_event()) {
  while (uploaded_.size() < kSegments) uploaded_.push_back(make_event());
  check(cudaMallocHost(&ring_, kSegments * kSegmentBytes), "pinning host memory");
  check(cudaMalloc(&twin_, kSegments * kSegmentBytes), "allocating");
}

Staging::~Staging() {
  if (!streams_->settled()) return;
  cudaFreeHost(ring_);
  cudaFree(twin_);
}

std::span<std::byte> Staging::take(std::size_t bytes) {
  if (used_ == kSegmentBytes) {
    segment_ = (segment_ + 1) % kSegments;
    used_ = 0;
    streams_->wait_for(uploaded_[segment_].get());
  }
  const std::span piece(static_cast<std::byte*>(ring_) + segment_ * kSegmentBytes + used_,
                        std::min(bytes, kSegmentBytes - used_));
  used_ += round_up(std::ssize(piece), kAlignment);
  return piece;
}

void Staging::upload(std::byte* target, std::span<const std::byte> source) {
  cudaStream_t stream = (*streams_)[Stream::main];
  for (std::size_t done = 0; done < source.size();) {
    const std::span piece = take(source.size() - done);
    std::memcpy(piece.data(), source.data() + done, piece.size());
    const auto copy = [&](void* to, const void* from, cudaMemcpyKind kind, cudaStream_t on) {
      check(cudaMemcpyAsync(to, from, piece.size(), kind, on), "copying to the GPU");
    };
    if (source.size() < kLargeUpload) {
      copy(target + done, piece.data(), cudaMemcpyHostToDevice, stream);
    } else {
      void* twin = static_cast<std::byte*>(twin_) + (piece.data() - static_cast<std::byte*>(ring_));
      copy(twin, piece.data(), cudaMemcpyHostToDevice, streams_->uploads());
      check(cudaEventRecord(crossed_.get(), streams_->uploads()), "copying to the GPU");
      check(cudaStreamWaitEvent(stream, crossed_.get(), 0), "copying to the GPU");
      copy(target + done, twin, cudaMemcpyDeviceToDevice, stream);
    }
    check(cudaEventRecord(uploaded_[segment_].get(), stream), "copying to the GPU");
    done += piece.size();
  }
}

void Staging::download(std::span<std::byte> target, const std::byte* source) {
  cudaStream_t stream = (*streams_)[Stream::main];
  if (target.empty()) streams_->wait_for_main();
  for (std::size_t done = 0; done < target.size();) {
    const std::span piece = take(target.size() - done);
    check(
        cudaMemcpyAsync(piece.data(), source + done, piece.size(), cudaMemcpyDeviceToHost, stream),
        "copying from the GPU");
    streams_->wait_for_main();
    std::memcpy(target.data() + done, piece.data(), piece.size());
    done += piece.size();
  }
}

}  // namespace lockstep::device::cuda
