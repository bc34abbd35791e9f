#include "lockstep/tasks/pretrained.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"

namespace lockstep::tasks {
namespace {

constexpr std::string_view kModel = "model/";

std::string path_of(const std::string& name) {
  return std::string(kModel) + name;
}

[[noreturn]] void refuse(const std::string& misfit) {
  throw BadInput("the weights do not fit: {}. Check model.backbone against model.weights", misfit);
}

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.to_floats(), [](float value) { return std::isfinite(value); });
}

}  // namespace

std::string load_weights(const Task& task, const NamedTensors& weights, graph::State& state) {
  const auto shapes = state.shapes();
  NamedTensors taken;
  for (const auto& [given, tensor] : weights) {
    const std::string name = shapes.contains(path_of(given)) ? given : task.pretrained_name(given);
    if (name.empty() || name.ends_with(".num_batches_tracked")) continue;
    const auto shape = shapes.find(path_of(name));
    if (shape == shapes.end()) refuse("the model has no place for " + given);
    if (tensor.shape == shape->second) {
      if (!is_finite(tensor)) throw BadInput("the weights' tensor {} is not finite", given);
      taken.emplace(shape->first, tensor);
    } else if (!task.is_head(name)) {
      refuse(fmt::format("{} is {}, and the model needs {}", given, to_string(tensor.shape),
                         to_string(shape->second)));
    }
  }
  std::vector<std::string> fresh;
  for (const auto& [path, shape] : shapes) {
    if (!path.starts_with(kModel) || taken.contains(path)) continue;
    const std::string name = path.substr(kModel.size());
    if (!task.is_head(name)) refuse("they have nothing for " + name);
    fresh.push_back(name);
  }
  state.write(taken);
  if (fresh.empty()) return fmt::format("loaded all {} tensors", taken.size());
  return fmt::format("loaded {} tensors; new, as the file has none of their shape: {}",
                     taken.size(), fmt::join(fresh, ", "));
}

}  // namespace lockstep::tasks
