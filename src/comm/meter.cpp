#include "lockstep/comm/meter.hpp"

#include <array>

#include "lockstep/device/kernels/span_clock.hpp"

namespace lockstep::comm {
namespace {

using device::SpanClock;
/// One clock for the statistics and one for the gradients.
using Clocks = std::array<SpanClock, 2>;

Usage usage_of(const SpanClock& clock) {
  return {.seconds = static_cast<double>(clock.total) / 1e9,
          .collectives = static_cast<double>(clock.spans),
          .bytes = static_cast<double>(clock.amount)};
}

class MeteredTransport final : public Meter {
 public:
  MeteredTransport(Transport& transport, device::Device& device, int rank, int ranks)
      : transport_(&transport),
        device_(&device),
        clocks_(device.allocate(sizeof(Clocks))),
        rank_(rank),
        ranks_(ranks) {}

  void all_gather(const device::Queue& queue, Channel channel, const void* send, void* receive,
                  std::size_t bytes) override {
    timed(queue, channel, bytes * (ranks_ - 1),
          [&] { transport_->all_gather(queue, channel, send, receive, bytes); });
  }

  void exchange(const device::Queue& queue, Channel channel, std::span<const Send> sends,
                std::span<const Receive> receives) override {
    std::size_t bytes = 0;
    for (const Send& send : sends) bytes += send.peer == rank_ ? 0 : send.bytes;
    timed(queue, channel, bytes, [&] { transport_->exchange(queue, channel, sends, receives); });
  }

  void all_reduce(const device::Queue& queue, Channel channel, void* data, Index count,
                  DType dtype) override {
    timed(queue, channel, all_reduce_traffic(count * size_of(dtype), ranks_),
          [&] { transport_->all_reduce(queue, channel, data, count, dtype); });
  }

  bool asynchronous() const override { return transport_->asynchronous(); }
  std::string describe() const override { return transport_->describe(); }

  ChannelUsage usage() const override {
    Clocks clocks;
    device_->download(std::as_writable_bytes(std::span(clocks)), clocks_.get());
    return {usage_of(clocks[0]), usage_of(clocks[1])};
  }

 private:
  template <class Collective>
  void timed(const device::Queue& queue, Channel channel, std::size_t bytes,
             const Collective& collective) {
    if (ranks_ == 1) return collective();
    auto* statistics = reinterpret_cast<SpanClock*>(clocks_.get());
    const bool gradients = channel == Channel::gradients;
    SpanClock* clock = gradients ? statistics + 1 : statistics;
    device::open_span(queue, clock);
    collective();
    device::close_span(queue, clock, bytes, gradients ? statistics : nullptr);
  }

  Transport* transport_;
  device::Device* device_;
  device::Memory clocks_;
  int rank_;
  int ranks_;
};

}  // namespace

std::unique_ptr<Meter> meter(Transport& transport, device::Device& device, int rank, int ranks) {
  return std::make_unique<MeteredTransport>(transport, device, rank, ranks);
}

}  // namespace lockstep::comm
