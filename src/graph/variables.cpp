#include "lockstep/graph/variables.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/unused.hpp"

namespace lockstep::graph {

Variables::Variables(DType activation_dtype)
    : activation_dtype_(activation_dtype), banks_{{.name = "parameters"}, {.name = "others"}} {
  if (activation_dtype != DType::f32) {
    rounded_ = companion({.name = "rounded", .dtype = activation_dtype});
  }
}

int Variables::declare(Variable variable) {
  if (const auto found = by_name_.find(variable.name); found != by_name_.end()) {
    const Variable& first = variables_[found->second];
    if (!is_unused(first) && (first.shape != variable.shape || first.role != variable.role)) {
      throw Failure("variable {} is declared as {} and, differently, as {}", variable.name,
                    lockstep::to_string(first.shape), lockstep::to_string(variable.shape));
    }
    return found->second;
  }
  if (closed_ && variable.is_parameter()) {
    throw Failure("parameter {} is declared after a graph was differentiated", variable.name);
  }
  Index& end = variable.is_parameter() ? parameters_size_ : others_size_;
  variable.offset = end;
  end = round_up(variable.span().end, kVariableBlock);
  const auto index = static_cast<int>(variables_.size());
  by_name_.emplace(variable.name, index);
  variables_.push_back(std::move(variable));
  return index;
}

std::string Variables::drawn_as(const std::string& name) const {
  for (const auto& [prefix, like] : alike_) {
    if (name.starts_with(prefix)) return like + name.substr(prefix.size());
  }
  return name;
}

int Variables::companion(const Bank& bank) {
  const auto index = std::ranges::find(banks_, bank.name, &Bank::name) - banks_.begin();
  if (index == std::ssize(banks_)) banks_.push_back(bank);
  return static_cast<int>(index);
}

std::size_t Variables::bytes(int bank) const {
  return banks_.at(bank).planes * plane_size(bank) * size_of(banks_.at(bank).dtype);
}

std::size_t Variables::bytes() const {
  std::size_t total = 0;
  for (int bank = 0; bank < std::ssize(banks_); ++bank) total += bytes(bank);
  return total;
}

void Variables::close_parameters(Index blocks) {
  parameters_size_ = round_up(parameters_size_, blocks * kVariableBlock);
  closed_ = true;
}

}  // namespace lockstep::graph
