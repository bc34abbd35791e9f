#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/graph/variables.hpp"

namespace lockstep::graph {

/// The variables' values on a device. To the host, a tensor is known by its path in a checkpoint
/// (`model/<name>`, `optimizer/<name>`, `optimizer/<bank>/<name>`) and has PyTorch's OIHW order.
class State {
 public:
  /// Every graph that uses `variables` must have been built. Initial values depend on `seed` and
  /// the variable's name alone.
  State(device::Device& device, const Variables& variables, std::uint64_t seed);

  /// The shape at each path.
  std::map<std::string, Shape> shapes() const;
  NamedTensors read() const;
  /// Any of the paths, in any floating-point type. Throws BadInput for another path or shape.
  void write(const NamedTensors& tensors);

  /// One variable's place in any bank.
  Tensor read(int bank, const Variable& variable) const;

  std::byte* address(int bank) const { return banks_.at(bank).get(); }
  std::size_t bytes() const { return variables_->bytes(); }

 private:
  struct Entry {
    int bank;
    const Variable* variable;
  };

  void upload(int bank, const Variable& variable, const std::vector<float>& values);
  void round_parameters();

  device::Device* device_;
  const Variables* variables_;
  std::vector<device::Memory> banks_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lockstep::graph
