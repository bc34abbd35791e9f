#include "nn/backbones/tensor_names.hpp"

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

bool name_holds(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

bool replace_in_name(std::string& name, std::string_view part, std::string_view with) {
  const std::size_t at = name.find(part);
  if (at != std::string::npos) name.replace(at, part.size(), with);
  return at != std::string::npos;
}

std::optional<std::string> cut_ending(std::string& name, std::span<const Ending> endings) {
  for (const auto& [theirs, ours] : endings) {
    if (!name.ends_with(theirs)) continue;
    name.resize(name.size() - theirs.size());
    return std::string(ours);
  }
  return std::nullopt;
}

bool is_static_graph_name(std::string_view name) {
  return !name_holds(name, ".") || name.ends_with(".w_0") || name.ends_with(".b_0");
}

}  // namespace lockstep::nn
