#include "comm/link_check.hpp"

#include <algorithm>
#include <vector>

#include "lockstep/base/error.hpp"

namespace lockstep::comm {
namespace {

/// Floats in all. NCCL chooses its protocol and its algorithm by the size.
constexpr Index kSmallCheck = 1;
constexpr Index kLargeCheck = Index{1} << 20U;

/// What `from` has for `to`. These are small integers, so that any order adds them exactly.
float known_value(int from, int to, Index i) {
  return static_cast<float>(1 + (i + 7 * from + 131 * to) % 251);
}

class KnownValues {
 public:
  KnownValues(Transport& transport, device::Device& device, int rank, int ranks, Index floats)
      : transport_(&transport),
        device_(&device),
        rank_(rank),
        ranks_(ranks),
        part_(ceil_div(floats, ranks_)),
        sent_(device.allocate(ranks_ * part_ * sizeof(float))),
        received_(device.allocate(ranks_ * part_ * sizeof(float))) {}

  void gather(Channel channel) {
    fill();
    transport_->all_gather(device_->queue(), channel, sent_.get(), received_.get(), part_bytes());
    expect("an all-gather", received_, [](int from, Index i) { return known_value(from, 0, i); });
  }

  void exchange(Channel channel) {
    fill();
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < ranks_; ++peer) {
      sends.push_back({peer, sent_.get() + peer * part_bytes(), part_bytes()});
      receives.push_back({peer, received_.get() + peer * part_bytes(), part_bytes()});
    }
    transport_->exchange(device_->queue(), channel, sends, receives);
    expect("an exchange", received_,
           [&](int from, Index i) { return known_value(from, rank_, i); });
  }

  void add(Channel channel) {
    fill();
    transport_->all_reduce(device_->queue(), channel, sent_.get(), ranks_ * part_, DType::f32);
    expect("an all-reduce", sent_, [&](int to, Index i) {
      float sum = 0;
      for (int from = 0; from < ranks_; ++from) sum += known_value(from, to, i);
      return sum;
    });
  }

 private:
  std::size_t part_bytes() const { return part_ * sizeof(float); }

  void fill() {
    std::vector<float> values(ranks_ * part_);
    device_->upload(received_.get(), std::as_bytes(std::span(values)));
    for (int to = 0; to < ranks_; ++to) {
      for (Index i = 0; i < part_; ++i) values[to * part_ + i] = known_value(rank_, to, i);
    }
    device_->upload(sent_.get(), std::as_bytes(std::span(values)));
  }

  template <class Expected>
  void expect(const char* collective, const device::Memory& result, const Expected& expected) {
    std::vector<float> values(ranks_ * part_);
    device_->download(std::as_writable_bytes(std::span(values)), result.get());
    for (int part = 0; part < ranks_; ++part) {
      for (Index i = 0; i < part_; ++i) {
        if (values[part * part_ + i] == expected(part, i)) continue;
        throw Failure(
            "{} delivered wrong data in {} of known values, in rank {}'s part. Nothing can be "
            "trained on that. Try NCCL_P2P_DISABLE=1, and tell the site's administrators.",
            transport_->describe(), collective, part);
      }
    }
  }

  Transport* transport_;
  device::Device* device_;
  int rank_;
  int ranks_;
  Index part_;
  device::Memory sent_;
  device::Memory received_;
};

}  // namespace

void check_links(Transport& transport, device::Device& device, int rank, int ranks) {
  for (const Index floats : {kSmallCheck, kLargeCheck}) {
    KnownValues values(transport, device, rank, ranks, floats);
    for (const Channel channel : {Channel::statistics, Channel::gradients}) {
      values.gather(channel);
      values.exchange(channel);
      values.add(channel);
    }
  }
}

}  // namespace lockstep::comm
