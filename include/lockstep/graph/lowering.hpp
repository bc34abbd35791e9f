#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lockstep/comm/transport.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// A dense tensor in this rank's memory, whose address is not known yet; or none.
struct Operand {
  int buffer = -1;
  /// In elements.
  Index offset = 0;
  DType dtype = DType::f32;
  /// The shape on this rank: the first dimension counts its own samples, or its lanes.
  Shape shape;

  explicit operator bool() const { return buffer >= 0; }
  Index size() const { return element_count(shape); }
  std::size_t bytes() const { return size() * size_of(dtype); }
  /// As a matrix whose columns are the last dimension.
  Index columns() const { return shape.empty() ? 1 : shape.back(); }
  Index rows() const { return size() / columns(); }

  /// A run of the first dimension.
  Operand slice(Range range) const;
  /// A run of elements, flat.
  Operand elements(Range range) const;
};

/// Memory that operands refer to.
struct Buffer {
  std::size_t bytes = 0;
  /// A buffer is in the arena unless `bank` or `constant` is set.
  std::optional<int> bank;
  std::optional<Tensor> constant;
  /// The host writes it before a run or reads it afterwards.
  bool shared_with_host = false;
};

struct Access {
  int buffer = 0;
  Range bytes;
  bool writes = false;
  DType dtype = DType::u8;
};

/// A launch's way to its operands. Planning runs each launch once with a tracing queue and notes
/// what it asks for, so lifetimes and dependencies cannot disagree with the code.
class Binder {
 public:
  /// What tracing learns.
  struct Trace {
    std::vector<Access> accesses;
    std::size_t scratch_bytes = 0;
    /// Set if an operand of this 16-bit type was taken for fp32.
    std::optional<DType> mistaken;
  };

  explicit Binder(Trace& trace) : trace_(&trace) {}
  Binder(const device::Queue& queue, std::span<std::byte* const> buffers, std::byte* scratch)
      : queue_(queue), buffers_(buffers), scratch_(scratch) {}

  const device::Queue& queue() const { return queue_; }
  bool tracing() const { return trace_ != nullptr; }

  /// Null for an operand that is none.
  template <class T = void>
  const T* read(const Operand& operand) {
    return static_cast<const T*>(address(operand, false, std::is_same_v<T, float>));
  }
  /// The launch may read the operand as well.
  template <class T = void>
  T* write(const Operand& operand) {
    return static_cast<T*>(address(operand, true, std::is_same_v<T, float>));
  }
  /// As `write`, for an operand whose old values the launch reads whole.
  template <class T = void>
  T* update(const Operand& operand) {
    read<T>(operand);
    return write<T>(operand);
  }
  /// Memory for this launch alone. Every call gives the same address.
  void* scratch(std::size_t bytes);

 private:
  void* address(const Operand& operand, bool writes, bool as_fp32);

  Trace* trace_ = nullptr;
  device::Queue queue_;
  std::span<std::byte* const> buffers_;
  std::byte* scratch_ = nullptr;
};

using LaunchBody = std::function<void(Binder&)>;

struct LoweredLaunch {
  std::string name;
  device::Stream stream = device::Stream::main;
  /// Set for a collective.
  std::optional<comm::Channel> channel;
  LaunchBody body;
  std::vector<Access> accesses;
  std::optional<int> scratch;
  /// Bytes sent to other ranks.
  std::size_t bytes_sent = 0;
  /// Set for an all-gather: this rank's part, and where all parts go.
  std::optional<std::pair<Operand, Operand>> gathers;
  double flops = 0;
  /// The bytes of its operands that it reads, plus those that it writes.
  std::size_t operand_bytes = 0;
  /// Those that it moves besides, such as through its scratch.
  std::size_t extra_bytes = 0;
  /// Tells launches of one name apart in a profile.
  std::string detail;
};

/// Turns a graph's nodes into one rank's launches and the buffers that they use.
class Lowering {
 public:
  /// `transport` may be null if the launches will not be run on several ranks.
  Lowering(const Graph& graph, device::Device& device, comm::Transport* transport);

  /// Lowers every node, arranges the collectives, and marks the inputs and outputs as shared with
  /// the host.
  void whole_graph();

  const Graph& graph() const { return *graph_; }
  const comm::Lanes& lanes() const { return graph_->lanes(); }
  Index local_lanes() const { return lanes().local_lanes().size(); }
  device::Device& device() const { return *device_; }

  /// None for a value that is none.
  Operand operator[](Value value);
  /// Makes `value` another name for the bytes of `operand`, if nothing can tell that from a copy.
  bool view(Value value, const Operand& operand);
  /// The parts of a lane or subtree value, each with the run of this rank's lanes that it sums.
  std::vector<std::pair<Range, Operand>> parts(Value value);
  /// `value` itself, or a parameter's copy in the activation type.
  Operand in_dtype(Value value, DType dtype);
  Operand bank_plane(int bank, Index plane);

  Operand temporary(DType dtype, Shape shape);
  Operand constant(Tensor tensor);
  /// A constant that holds plain structs.
  template <class T>
  Operand table(const std::vector<T>& rows) {
    const auto bytes = std::as_bytes(std::span(rows));
    return constant({DType::u8, {std::ssize(bytes)}, {bytes.begin(), bytes.end()}});
  }

  /// The body must own what it uses: it runs long after the op is gone.
  void launch(std::string name, LaunchBody body, device::Stream stream = device::Stream::main);

  /// As `launch`, for a body that takes a value of the activation type `dtype` first.
  template <class Body>
  void launch(const std::string& name, DType dtype, const Body& body,
              device::Stream stream = device::Stream::main) {
    device::with_activation_type(
        dtype, [&](auto tag) { launch(name, [body, tag](Binder& on) { body(tag, on); }, stream); });
  }

  /// Collectives. Every rank must emit the same ones in the same order.
  struct Transfer {
    int peer = 0;
    Operand data;
  };
  void all_gather(comm::Channel channel, const Operand& mine, const Operand& all);
  void exchange(comm::Channel channel, std::vector<Transfer> sends, std::vector<Transfer> receives);
  void all_reduce(comm::Channel channel, const Operand& data);

  /// Records the arithmetic of the last launch, for ops that are bound by it.
  void count_flops(double flops, std::string detail);

  std::vector<Buffer>& buffers() { return buffers_; }
  std::vector<LoweredLaunch>& launches() { return launches_; }

 private:
  int add_buffer(Buffer buffer);
  Shape local_shape(const Type& type) const;
  void collective(std::string name, comm::Channel channel, std::size_t bytes_sent, LaunchBody body);

  const Graph* graph_;
  device::Device* device_;
  comm::Transport* transport_;
  std::vector<Buffer> buffers_;
  std::vector<Operand> operands_;
  std::vector<LoweredLaunch> launches_;
};

}  // namespace lockstep::graph
