#pragma once

#include <set>
#include <string>

#include "lockstep/graph/variables.hpp"

// A model may leave out layers that its backbone builds. Their variables keep their names, since
// recipes and published weights use them, but have no elements: they take no memory, and no
// checkpoint holds them.
namespace lockstep::graph {

inline bool is_unused(const Variable& variable) {
  return element_count(variable.shape) == 0;
}

/// Call it before the layer is built. Graph::variable then gives values without a home for `name`,
/// and the nodes that depend on them must be removed.
inline void declare_unused(Variables& variables, const std::string& name) {
  variables.declare({.name = name, .shape = {0}, .role = Role::buffer});
}

inline std::set<std::string> unused_names(const Variables& variables) {
  std::set<std::string> names;
  for (const Variable& variable : variables.all()) {
    if (is_unused(variable)) names.insert(variable.name);
  }
  return names;
}

}  // namespace lockstep::graph
