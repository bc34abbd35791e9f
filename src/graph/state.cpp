#include "lockstep/graph/state.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/unused.hpp"

namespace lockstep::graph {
namespace {

Shape host_shape(const Variable& variable) {
  const Shape& shape = variable.shape;
  return variable.is_filter() ? Shape{shape[0], shape[3], shape[1], shape[2]} : shape;
}

enum class Order { oihw, ohwi };

/// `values` in `wanted` order, from the other.
std::vector<float> reorder(std::vector<float> values, const Variable& variable, Order wanted) {
  if (!variable.is_filter()) return values;
  const Shape& shape = variable.shape;
  const Index taps = shape[1] * shape[2];
  const Index rows = wanted == Order::oihw ? taps : shape[3];
  const Index columns = taps * shape[3] / rows;
  std::vector<float> result(values.size());
  for (Index filter = 0; filter < std::ssize(values); filter += rows * columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        result[filter + column * rows + row] = values[filter + row * columns + column];
      }
    }
  }
  return result;
}

std::vector<float> initial_values(const Variable& variable, const std::string& drawn_as,
                                  std::uint64_t seed) {
  Random random(seed, 0, 0, "initial " + drawn_as);
  const Init& init = variable.init;
  std::vector<float> values(element_count(variable.shape));
  std::ranges::generate(values, [&] {
    if (init.kind == Init::Kind::constant) return static_cast<float>(init.scale);
    const double draw = init.kind == Init::Kind::normal ? random.normal() : random.uniform(-1, 1);
    return static_cast<float>(init.scale * draw);
  });
  for (std::size_t i = 0; i < values.size() && !init.pattern.empty(); ++i) {
    values[i] += init.pattern[i % init.pattern.size()];
  }
  return values;
}

}  // namespace

State::State(device::Device& device, const Variables& variables, std::uint64_t seed)
    : device_(&device), variables_(&variables) {
  const std::vector<Bank>& banks = variables.banks();
  for (int i = 0; i < std::ssize(banks); ++i) {
    banks_.push_back(device.allocate(std::max(variables.bytes(i), device::kAlignment)));
  }
  for (const Variable& variable : variables.all()) {
    if (is_unused(variable)) continue;
    const int home = Variables::bank_of(variable);
    const std::string group = variable.role == Role::optimizer ? "optimizer/" : "model/";
    entries_[group + variable.name] = {home, &variable};
    upload(home, variable, initial_values(variable, variables.drawn_as(variable.name), seed));
    for (int i = 0; i < std::ssize(banks); ++i) {
      if (!banks[i].saved || !variable.is_parameter()) continue;
      entries_[fmt::format("optimizer/{}/{}", banks[i].name, variable.name)] = {i, &variable};
    }
  }
  round_parameters();
}

std::map<std::string, Shape> State::shapes() const {
  std::map<std::string, Shape> shapes;
  for (const auto& [path, entry] : entries_) shapes[path] = host_shape(*entry.variable);
  return shapes;
}

Tensor State::read(int bank, const Variable& variable) const {
  std::vector<float> values(element_count(variable.shape));
  device_->download(std::as_writable_bytes(std::span(values)),
                    address(bank) + variable.offset * sizeof(float));
  return Tensor::from_floats(host_shape(variable),
                             reorder(std::move(values), variable, Order::oihw));
}

NamedTensors State::read() const {
  NamedTensors tensors;
  for (const auto& [path, entry] : entries_) tensors[path] = read(entry.bank, *entry.variable);
  return tensors;
}

void State::write(const NamedTensors& tensors) {
  for (const auto& [path, tensor] : tensors) {
    const auto found = entries_.find(path);
    if (found == entries_.end()) throw BadInput("this model has no tensor {}", path);
    const Variable& variable = *found->second.variable;
    if (tensor.shape != host_shape(variable)) {
      throw BadInput("{} has shape {}, and this model needs {}", path,
                     lockstep::to_string(tensor.shape), lockstep::to_string(host_shape(variable)));
    }
    upload(found->second.bank, variable, reorder(tensor.to_floats(), variable, Order::ohwi));
  }
  round_parameters();
}

void State::upload(int bank, const Variable& variable, const std::vector<float>& values) {
  device_->upload(address(bank) + variable.offset * sizeof(float),
                  std::as_bytes(std::span(values)));
}

void State::round_parameters() {
  const int rounded = variables_->rounded_parameters();
  if (rounded == Variables::kParameters) return;
  device::convert(device_->queue(), address(Variables::kParameters), DType::f32, address(rounded),
                  variables_->activation_dtype(), variables_->plane_size(rounded));
}

}  // namespace lockstep::graph
