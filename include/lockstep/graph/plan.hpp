#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/comm/transport.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/graph/state.hpp"

namespace lockstep::graph {

/// The one allocation that holds activations and workspaces, shared by plans that take turns.
class Arena {
 public:
  explicit Arena(device::Device& device) : device_(&device) {}

  device::Device& device() const { return *device_; }
  /// The most that any plan needs.
  std::size_t bytes() const { return wanted_; }
  void require(std::size_t bytes);
  /// Allocates on first use, and again, losing the contents, if a larger plan has been made since.
  std::byte* address();

 private:
  device::Device* device_;
  device::Memory memory_{nullptr, nullptr};
  std::size_t wanted_ = 0;
  std::size_t allocated_ = 0;
};

/// One launch of a timed run.
struct TimedLaunch {
  std::string name;
  /// The launch's shape and, for a convolution, its algorithm.
  std::string detail;
  device::Stream stream = device::Stream::main;
  bool collective = false;
  /// The operations that plain sums of products would need; zero unless the launch is bound by
  /// arithmetic.
  double flops = 0;
  /// The bytes of its operands that it reads, plus those that it writes.
  std::size_t bytes = 0;
  /// Bytes sent to other ranks.
  std::size_t bytes_sent = 0;
  /// In seconds from the start of the first launch, by the device's clock.
  double begin = 0;
  double end = 0;
};

/// A graph as one rank runs it: a flat list of launches, with their dependencies, over the arena.
class Plan {
 public:
  /// `state`, `arena` and `transport` must outlive the plan; the last may be null on one rank.
  Plan(Graph graph, State& state, Arena& arena, comm::Transport* transport);
  ~Plan();
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  bool has_input(const std::string& name) const;
  /// This rank's part of an input. It stays until another plan uses the arena.
  void set(const std::string& input, const Tensor& tensor);
  /// Collective. It may return before the device is done.
  void run();
  /// As `run`, with the device's clock read around each launch, and waits. On a GPU, the times of
  /// the first two calls include the host's.
  std::vector<TimedLaunch> run_timed();
  /// This rank's part of an output. Waits for the run.
  Tensor get(const std::string& output);
  const Shape& shape_of(const std::string& output) const;

  std::size_t arena_bytes() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep::graph
