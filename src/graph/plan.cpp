#include "lockstep/graph/plan.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/passes.hpp"

#include "graph/dependencies.hpp"
#include "graph/memory_plan.hpp"
#include "graph/timed_program.hpp"

namespace lockstep::graph {
namespace {

using Ports = std::map<std::string, Operand>;

Ports lower_ports(Lowering& lower, const std::map<std::string, Value>& values) {
  Ports ports;
  for (const auto& [name, value] : values) ports[name] = lower[value];
  return ports;
}

const Operand& port(const Ports& ports, const std::string& name) {
  const auto found = ports.find(name);
  if (found == ports.end()) throw Failure("the plan has no input or output named {}", name);
  return found->second;
}

}  // namespace

void Arena::require(std::size_t bytes) {
  wanted_ = std::max(wanted_, bytes);
}

std::byte* Arena::address() {
  if (!memory_ || allocated_ < wanted_) {
    device_->synchronize();
    memory_.reset();
    memory_ = device_->allocate(std::max(wanted_, device::kAlignment));
    allocated_ = wanted_;
  }
  return memory_.get();
}

struct Plan::Parts {
  Arena* arena = nullptr;
  Ports inputs;
  Ports outputs;
  std::vector<Buffer> buffers;
  std::vector<LoweredLaunch> launches;
  std::vector<std::vector<std::size_t>> dependencies;
  MemoryPlan memory;
  device::Memory constants{nullptr, nullptr};
  /// By buffer.
  std::vector<std::byte*> addresses;
  std::byte* bound_arena = nullptr;
  std::unique_ptr<device::Program> program;
  /// Made on first use.
  std::unique_ptr<TimedProgram> timed;

  void bind_outside_arena(const State& state) {
    const auto padded = [](const Buffer& buffer) -> std::size_t {
      return buffer.constant ? round_up(static_cast<Index>(buffer.bytes), device::kAlignment) : 0;
    };
    std::size_t bytes = device::kAlignment;
    for (const Buffer& buffer : buffers) bytes += padded(buffer);
    constants = arena->device().allocate(bytes);
    std::byte* next = constants.get();
    for (const Buffer& buffer : buffers) {
      addresses.push_back(buffer.bank ? state.address(*buffer.bank) : next);
      if (buffer.constant) arena->device().upload(next, buffer.constant->bytes);
      next += padded(buffer);
    }
  }

  void bind_arena() {
    std::byte* base = arena->address();
    if (base == bound_arena) return;
    bound_arena = base;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (in_arena(buffers[i])) addresses[i] = base + memory.offsets[i];
    }
    program = arena->device().compile(bound_launches());
    timed.reset();
  }

  std::vector<device::Launch> bound_launches() {
    std::vector<device::Launch> bound;
    for (const LoweredLaunch& launch : launches) {
      std::byte* scratch = launch.scratch ? addresses[*launch.scratch] : nullptr;
      bound.push_back({launch.name, launch.stream, dependencies[bound.size()],
                       [this, &launch, scratch](const device::Queue& queue) {
                         Binder on(queue, addresses, scratch);
                         launch.body(on);
                       },
                       launch.channel.has_value(), regions_of(launch)});
    }
    return bound;
  }

  std::vector<device::Region> regions_of(const LoweredLaunch& launch) const {
    std::vector<device::Region> regions;
    for (const Access& access : launch.accesses) {
      const Buffer& buffer = buffers[access.buffer];
      regions.push_back({addresses[access.buffer] + access.bytes.begin,
                         static_cast<std::size_t>(access.bytes.size()), access.writes,
                         in_arena(buffer) && !buffer.shared_with_host ? &buffer : nullptr});
    }
    return regions;
  }

  std::byte* address_of(const Operand& operand) {
    bind_arena();
    return addresses[operand.buffer] + operand.offset * size_of(operand.dtype);
  }
};

Plan::Plan(Graph graph, State& state, Arena& arena, comm::Transport* transport)
    : parts_(std::make_unique<Parts>()) {
  if (transport == nullptr && graph.lanes().ranks() > 1) {
    throw Failure("a graph for {} ranks needs a transport", graph.lanes().ranks());
  }
  ready_for_device(graph, arena.device().info());
  Lowering lower(graph, arena.device(), transport);
  lower.whole_graph();

  Parts& parts = *parts_;
  parts.arena = &arena;
  parts.inputs = lower_ports(lower, graph.inputs());
  parts.outputs = lower_ports(lower, graph.outputs());
  parts.memory = plan_memory(lower);
  parts.buffers = std::move(lower.buffers());
  parts.launches = std::move(lower.launches());
  parts.dependencies = find_dependencies(parts.buffers, parts.launches, parts.memory,
                                         transport != nullptr && transport->asynchronous());
  parts.bind_outside_arena(state);
  arena.require(parts.memory.bytes);
}

Plan::~Plan() = default;

bool Plan::has_input(const std::string& name) const {
  return parts_->inputs.contains(name);
}

void Plan::set(const std::string& input, const Tensor& tensor) {
  const Operand& operand = port(parts_->inputs, input);
  if (tensor.dtype != operand.dtype || tensor.shape != operand.shape) {
    throw Failure("input {} is {}{} on this rank, and was given {}{}", input,
                  lockstep::to_string(operand.dtype), lockstep::to_string(operand.shape),
                  lockstep::to_string(tensor.dtype), lockstep::to_string(tensor.shape));
  }
  parts_->arena->device().upload(parts_->address_of(operand), tensor.bytes);
}

void Plan::run() {
  parts_->bind_arena();
  parts_->program->run();
}

std::vector<TimedLaunch> Plan::run_timed() {
  Parts& parts = *parts_;
  parts.bind_arena();
  if (!parts.timed) {
    parts.timed = std::make_unique<TimedProgram>(parts.arena->device(), parts.bound_launches());
  }
  return parts.timed->run(parts.launches);
}

Tensor Plan::get(const std::string& output) {
  const Operand& operand = port(parts_->outputs, output);
  Tensor tensor = Tensor::zeros(operand.dtype, operand.shape);
  parts_->arena->device().download(tensor.bytes, parts_->address_of(operand));
  return tensor;
}

const Shape& Plan::shape_of(const std::string& output) const {
  return port(parts_->outputs, output).shape;
}

std::size_t Plan::arena_bytes() const {
  return parts_->memory.bytes;
}

}  // namespace lockstep::graph
