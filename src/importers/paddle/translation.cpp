#include "importers/paddle/translation.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"

namespace lockstep::importers::paddle {

Module Translation::module(const std::string& path, const std::string& fallback,
                           const std::vector<std::string>& supported) {
  const config::Node* node = translator.document().find(path);
  Module found{.section = path, .from = path};
  if (node != nullptr && (node->is_map() || !node->tag.empty())) {
    found.name = translator.text(found / "name", node->tag.empty() ? fallback : node->tag);
  } else {
    found.name = translator.text(path, fallback);
    if (found.name == "None") found.name.clear();
    found.section = found.name;
    used.push_back(found.name);
  }
  const bool may_lack = found.name.empty() && fallback.empty();
  if (!may_lack && std::ranges::count(supported, found.name) == 0) {
    throw BadInput("{}: {} is not supported. Lockstep has {}.", translator.origin(path),
                   found.name.empty() ? "None" : found.name, fmt::join(supported, ", "));
  }
  return found;
}

void Translation::no_effect(const std::string& section, std::initializer_list<const char*> keys,
                            const std::string& reason) {
  for (const char* key : keys)
    translator.no_effect(section.empty() ? key : section + "." + key, reason);
}

void Translation::require_strides(const std::string& path) {
  std::vector<Index> given = translator.integers(path, levels.strides);
  given.resize(levels.strides.size());
  if (given != levels.strides) {
    translator.refuse(path, fmt::format("The backbone's levels have the strides [{}].",
                                        fmt::join(levels.strides, ", ")));
  }
}

}  // namespace lockstep::importers::paddle
