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
  throw BadInput(
      "the weights do not fit: {}. Check model.backbone, model.width and any other keys of the "
      "network against model.weights",
      misfit);
}

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.to_floats(), [](float value) { return std::isfinite(value); });
}

std::string summary(std::size_t loaded, std::vector<std::string> fresh) {
  constexpr std::size_t kMostNamed = 12;
  if (fresh.empty()) return fmt::format("loaded all {} tensors", loaded);
  const std::size_t unnamed = fresh.size() > kMostNamed ? fresh.size() - 2 : 0;
  if (unnamed > 0) fresh = {fresh.front(), fresh.back()};
  return fmt::format("loaded {} tensors; new, as the file has none of their shape: {}{}", loaded,
                     fmt::join(fresh, ", "),
                     unnamed > 0 ? fmt::format(" and {} more", unnamed) : "");
}

}  // namespace

NamedTensors renamed(NamedTensors weights,
                     const std::function<std::string(const std::string&)>& new_name) {
  NamedTensors result;
  for (auto& [given, tensor] : weights) {
    const std::string name = new_name(given);
    if (!name.empty() && !result.emplace(name, std::move(tensor)).second) {
      throw BadInput("the weights have two tensors for {}; one is {}", name, given);
    }
  }
  return result;
}

std::string load_weights(Pretrained pretrained, graph::State& state, bool whole) {
  const auto shapes = state.shapes();
  NamedTensors taken;
  for (auto& [name, tensor] : pretrained.tensors) {
    if (name.ends_with(".num_batches_tracked")) continue;
    const auto shape = shapes.find(path_of(name));
    if (shape == shapes.end()) refuse("the model has no place for " + name);
    if (tensor.shape == shape->second) {
      if (!is_finite(tensor)) throw BadInput("the weights' tensor {} is not finite", name);
      taken.emplace(shape->first, std::move(tensor));
    } else if (!pretrained.optional(name)) {
      refuse(fmt::format("{} is {}, and the model needs {}", name, to_string(tensor.shape),
                         to_string(shape->second)));
    }
  }
  std::vector<std::string> fresh;
  for (const auto& [path, shape] : shapes) {
    if (!path.starts_with(kModel) || taken.contains(path)) continue;
    const std::string name = path.substr(kModel.size());
    if (!pretrained.optional(name)) refuse("they have nothing for " + name);
    fresh.push_back(name);
  }
  if (whole && !fresh.empty()) {
    throw BadInput(
        "they have no {} of the model's shape, so a part of it would be untrained. They are for "
        "other classes than the data has, or only a backbone: train from them first",
        fresh.front());
  }
  state.write(taken);
  pretrained.notes.insert(pretrained.notes.begin(), summary(taken.size(), std::move(fresh)));
  return fmt::format("{}", fmt::join(pretrained.notes, "\n"));
}

}  // namespace lockstep::tasks
