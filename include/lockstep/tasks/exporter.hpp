#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/base/tensor.hpp"

namespace lockstep::tasks {

/// What it takes to run a task's model elsewhere. The network is Task::build_predictions, from its
/// input "pixels".
class Exporter {
 public:
  using Setting = std::variant<bool, Index, double, std::string, std::vector<Index>>;
  using Settings = std::map<std::string, Setting>;

  /// All that evaluation does before the network and after it, as docs/deploying.md names it.
  Settings preprocess;
  Settings postprocess;
  /// Whether "pixels" has blue first. An exported network takes RGB even so.
  bool blue_first = false;
  /// Whether other heights and widths fit too. The outputs then have the input's.
  bool free_size = false;
  /// Whether the outputs speak of the classes of training.
  bool names_classes = true;

  /// The package whose names `for_peer` gives.
  std::string peer;
  /// From a checkpoint's tensors, and so that Task::map_weights gives them back. Empty if nothing
  /// changes.
  std::function<NamedTensors(NamedTensors)> for_peer;
  /// By name, the files that make a folder with model.safetensors one that the peer can open. It
  /// is given the classes' names, and may be empty.
  std::function<std::map<std::string, std::string>(const std::vector<std::string>&)> files_beside;
};

}  // namespace lockstep::tasks
