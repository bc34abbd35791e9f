#include "nn/tensor_names.hpp"

#include "lockstep/nn/backbones.hpp"

namespace lockstep::nn {

bool NameReader::take(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

std::optional<Index> NameReader::take_numbered(std::string_view stem) {
  if (!rest_.starts_with(stem)) return std::nullopt;
  const std::size_t end = rest_.find_first_not_of("0123456789", stem.size());
  if (end == stem.size() || end > stem.size() + 3 || rest_[end] != '.') return std::nullopt;
  const Index number = std::stoi(std::string(rest_.substr(stem.size(), end - stem.size())));
  rest_.remove_prefix(end + 1);
  return number;
}

std::string with_pytorch_leaf(const std::string& name) {
  const std::string module = name.substr(0, name.rfind('.') + 1);
  if (name.ends_with("._mean")) return module + "running_mean";
  return name.ends_with("._variance") ? module + "running_var" : name;
}

}  // namespace lockstep::nn
