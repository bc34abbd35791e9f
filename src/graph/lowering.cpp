#include "lockstep/graph/lowering.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/op.hpp"

#include "graph/collective_order.hpp"

namespace lockstep::graph {
namespace {

std::size_t bytes_of(const std::vector<Access>& accesses) {
  std::set<std::tuple<int, Index, Index, bool>> seen;
  std::size_t total = 0;
  for (const auto& [buffer, bytes, writes, dtype] : accesses) {
    if (seen.emplace(buffer, bytes.begin, bytes.end, writes).second) total += bytes.size();
  }
  return total;
}

}  // namespace

Operand Operand::slice(Range range) const {
  const Index stride = size() / shape.at(0);
  Operand part = elements({range.begin * stride, range.end * stride});
  part.shape = shape;
  part.shape[0] = range.size();
  return part;
}

Operand Operand::elements(Range range) const {
  if (range.begin < 0 || range.size() < 0 || range.end > size()) {
    throw Failure("elements {} to {} are outside {}", range.begin, range.end,
                  lockstep::to_string(shape));
  }
  return {buffer, offset + range.begin, dtype, {range.size()}};
}

void* Binder::scratch(std::size_t bytes) {
  if (tracing()) trace_->scratch_bytes = std::max(trace_->scratch_bytes, bytes);
  return scratch_;
}

void* Binder::address(const Operand& operand, bool writes, bool as_fp32) {
  if (!operand) return nullptr;
  const Index begin = operand.offset * static_cast<Index>(size_of(operand.dtype));
  if (!tracing()) return buffers_[operand.buffer] + begin;
  if (as_fp32 && size_of(operand.dtype) == 2) trace_->mistaken = operand.dtype;
  const Range bytes{begin, begin + static_cast<Index>(operand.bytes())};
  trace_->accesses.push_back({operand.buffer, bytes, writes, operand.dtype});
  return nullptr;
}

Lowering::Lowering(const Graph& graph, device::Device& device, comm::Transport* transport)
    : graph_(&graph), device_(&device), transport_(transport), operands_(graph.value_count()) {
  // Bank i is buffer i.
  for (int bank = 0; bank < std::ssize(graph.variables().banks()); ++bank) {
    add_buffer({.bank = bank});
  }
}

void Lowering::whole_graph() {
  for (const Node& node : graph_->nodes()) node.op->lower(*this, node);
  merge_gathers(*this);
  spread_buckets(*this);
  for (const auto* ports : {&graph_->inputs(), &graph_->outputs()}) {
    for (const auto& [name, value] : *ports) {
      const int buffer = (*this)[value].buffer;
      buffers_[buffer].shared_with_host = true;
    }
  }
}

int Lowering::add_buffer(Buffer buffer) {
  buffers_.push_back(std::move(buffer));
  return static_cast<int>(buffers_.size()) - 1;
}

Shape Lowering::local_shape(const Type& type) const {
  Shape shape = type.shape;
  if (type.placement == Placement::sample) shape[0] = lanes().local_samples().size();
  if (type.placement == Placement::lane) shape.insert(shape.begin(), local_lanes());
  if (type.placement == Placement::subtree) {
    shape.insert(shape.begin(), std::ssize(lanes().subtrees_of(lanes().rank())));
  }
  return shape;
}

Operand Lowering::operator[](Value value) {
  if (!value) return {};
  Operand& operand = operands_[value.id];
  if (operand) return operand;
  const ValueInfo& info = graph_->info(value);
  if (info.home) {
    if (info.type.placement == Placement::subtree) throw Failure("a gradient has only parts");
    operand = {info.home->bank, info.home->offset, info.type.dtype, local_shape(info.type)};
  } else if (info.constant) {
    operand = constant(*info.constant);
  } else {
    operand = temporary(info.type.dtype, local_shape(info.type));
  }
  return operand;
}

bool Lowering::view(Value value, const Operand& operand) {
  const ValueInfo& info = graph_->info(value);
  const auto is_value = [&](const auto& output) { return output.second == value; };
  // A variable may change during a run, and an input before the host has read the outputs.
  if (info.home || buffers_[operand.buffer].bank ||
      std::ranges::any_of(graph_->outputs(), is_value)) {
    return false;
  }
  operands_[value.id] = {operand.buffer, operand.offset, operand.dtype, local_shape(info.type)};
  return true;
}

std::vector<std::pair<Range, Operand>> Lowering::parts(Value value) {
  const ValueInfo& info = graph_->info(value);
  std::vector<std::pair<Range, Operand>> parts;
  if (info.type.placement == Placement::lane) {
    for (Index lane = 0; lane < local_lanes(); ++lane) {
      parts.emplace_back(Range{lane, lane + 1}, (*this)[value].slice({lane, lane + 1}));
    }
    return parts;
  }
  if (info.type.placement != Placement::subtree) {
    throw Failure("{} has no parts", to_string(info.type));
  }
  const Index first = lanes().local_lanes().begin;
  const Index size = element_count(info.type.shape);
  for (const Range& subtree : lanes().subtrees_of(lanes().rank())) {
    const Index plane = std::ssize(parts);
    const Index begin = info.home ? info.home->offset : plane * size;
    const Operand all = info.home ? bank_plane(info.home->bank, plane) : (*this)[value];
    parts.emplace_back(Range{subtree.begin - first, subtree.end - first},
                       all.elements({begin, begin + size}));
  }
  return parts;
}

Operand Lowering::in_dtype(Value value, DType dtype) {
  Operand operand = (*this)[value];
  if (operand.dtype == dtype) return operand;
  const Variables& variables = graph_->variables();
  if (operand.buffer != Variables::kParameters || dtype != variables.activation_dtype()) {
    throw Failure("{} has no copy in {}", to_string(graph_->type(value)),
                  lockstep::to_string(dtype));
  }
  operand.buffer = variables.rounded_parameters();
  operand.dtype = dtype;
  return operand;
}

Operand Lowering::bank_plane(int bank, Index plane) {
  const Variables& variables = graph_->variables();
  const Index size = variables.plane_size(bank);
  return {bank, plane * size, variables.banks().at(bank).dtype, {size}};
}

Operand Lowering::temporary(DType dtype, Shape shape) {
  const int buffer = add_buffer({.bytes = element_count(shape) * size_of(dtype)});
  return {buffer, 0, dtype, std::move(shape)};
}

Operand Lowering::constant(Tensor tensor) {
  Operand operand{0, 0, tensor.dtype, tensor.shape};
  operand.buffer = add_buffer({.bytes = operand.bytes(), .constant = std::move(tensor)});
  return operand;
}

void Lowering::launch(std::string name, LaunchBody body, device::Stream stream) {
  Binder::Trace trace;
  Binder tracer(trace);
  body(tracer);
  if (trace.mistaken) {
    throw Failure(
        "the launch {} takes a {} operand for fp32. Cast the op's inputs to fp32, or use the "
        "`launch` that takes a type",
        name, to_string(*trace.mistaken));
  }
  const std::size_t operand_bytes = bytes_of(trace.accesses);
  std::optional<int> scratch;
  if (trace.scratch_bytes > 0) {
    scratch = add_buffer({.bytes = trace.scratch_bytes});
    trace.accesses.push_back({*scratch, {0, static_cast<Index>(trace.scratch_bytes)}, true});
  }
  launches_.push_back({.name = std::move(name),
                       .stream = stream,
                       .body = std::move(body),
                       .accesses = std::move(trace.accesses),
                       .scratch = scratch,
                       .operand_bytes = operand_bytes,
                       .extra_bytes = 2 * trace.scratch_bytes});
}

void Lowering::count_flops(double flops, std::string detail) {
  launches_.back().flops = flops;
  launches_.back().detail = std::move(detail);
}

void Lowering::collective(std::string name, comm::Channel channel, std::size_t bytes_sent,
                          LaunchBody body) {
  const bool gradients = channel == comm::Channel::gradients;
  launch(std::move(name), std::move(body),
         gradients ? device::Stream::exchange : device::Stream::main);
  launches_.back().channel = channel;
  launches_.back().bytes_sent = bytes_sent;
}

void Lowering::all_gather(comm::Channel channel, const Operand& mine, const Operand& all) {
  const std::size_t sent = mine.bytes() * (lanes().ranks() - 1);
  collective("all_gather", channel, sent, [=, transport = transport_](Binder& on) {
    const void* send = on.read(mine);
    void* receive = on.write(all);
    if (!on.tracing()) transport->all_gather(on.queue(), channel, send, receive, mine.bytes());
  });
  launches_.back().gathers = {mine, all};
}

void Lowering::exchange(comm::Channel channel, std::vector<Transfer> sends,
                        std::vector<Transfer> receives) {
  std::size_t sent = 0;
  for (const auto& [peer, data] : sends) sent += peer == lanes().rank() ? 0 : data.bytes();
  collective(
      "exchange", channel, sent,
      [channel, transport = transport_, sends = std::move(sends), receives = std::move(receives),
       out = std::vector<comm::Send>(), in = std::vector<comm::Receive>()](Binder& on) mutable {
        out.clear();
        in.clear();
        for (const auto& [peer, data] : sends) {
          out.push_back({peer, on.read(data), data.bytes()});
        }
        for (const auto& [peer, data] : receives) {
          in.push_back({peer, on.write(data), data.bytes()});
        }
        if (!on.tracing()) transport->exchange(on.queue(), channel, out, in);
      });
}

void Lowering::all_reduce(comm::Channel channel, const Operand& data) {
  // As in a ring.
  const std::size_t sent = 2 * data.bytes() * (lanes().ranks() - 1) / lanes().ranks();
  collective("all_reduce", channel, sent, [=, transport = transport_](Binder& on) {
    void* sums = on.write(data);
    if (!on.tracing()) transport->all_reduce(on.queue(), channel, sums, data.size(), data.dtype);
  });
}

}  // namespace lockstep::graph
