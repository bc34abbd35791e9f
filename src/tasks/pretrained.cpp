#include "lockstep/tasks/pretrained.hpp"

#include <algorithm>
#include <cmath>
#include <set>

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

/// `name`, with Paddle's "_mean" and "_variance" as "running_mean" and "running_var".
std::string with_pytorch_leaf(const std::string& name) {
  const std::string module = name.substr(0, name.rfind('.') + 1);
  if (name.ends_with("._mean")) return module + "running_mean";
  return name.ends_with("._variance") ? module + "running_var" : name;
}

/// `name`, with the backbone's published classifier as "fc".
std::string with_plain_classifier(const std::string& name, const nn::Backbone& backbone) {
  for (const std::string& module : backbone.classifier_names()) {
    if (name == module + ".weight" || name == module + ".bias") {
      return "fc" + name.substr(module.size());
    }
  }
  return name;
}

/// Within the backbone. Empty for an ImageNet classifier's.
std::string backbone_part(const std::string& name, const std::string& prefix) {
  if (name.starts_with("fc.")) return "";
  for (const std::string& start : {std::string("backbone."), prefix}) {
    if (name.starts_with(start)) return name.substr(start.size());
  }
  return name;
}

}  // namespace

Pretrained map_model_weights(NamedTensors weights, const nn::Backbone& backbone,
                             const std::string& prefix, const std::vector<std::string>& heads,
                             const std::string& classifier) {
  const auto in_heads = [heads](const std::string& name) {
    return std::ranges::any_of(heads, [&](const auto& head) { return name.starts_with(head); });
  };
  const auto in_classifier = [classifier](const std::string& name) {
    return !classifier.empty() && name.starts_with(classifier);
  };
  Pretrained result;
  NamedTensors below;
  bool only_classifier = true;
  const auto usual_name = [&](const std::string& name) {
    return with_plain_classifier(with_pytorch_leaf(name), backbone);
  };
  for (auto& [name, tensor] : renamed(std::move(weights), usual_name)) {
    if (in_heads(name) && !in_classifier(name)) only_classifier = false;
    (in_heads(name) ? result.tensors : below).emplace(name, std::move(tensor));
  }
  nn::BackboneWeights mapped = backbone.map_weights(renamed(
      std::move(below), [&](const std::string& name) { return backbone_part(name, prefix); }));
  result.notes = std::move(mapped.notes);
  if (!mapped.mismatch.empty() && !result.tensors.empty()) {
    if (!only_classifier) throw BadInput("the weights do not fit: {}", mapped.mismatch);
    result.tensors.clear();
    result.notes.push_back(
        fmt::format("The classifier is reset, since {} to keep it.", mapped.mismatch));
  }
  result.only_backbone = result.tensors.empty();

  std::set<std::string> given;
  for (auto& [name, tensor] : mapped.tensors) {
    given.insert(prefix + name);
    result.tensors.emplace(prefix + name, std::move(tensor));
  }
  result.optional = [in_heads, in_classifier, given, parts = std::move(mapped.optional),
                     only_backbone = result.only_backbone](const std::string& name) {
    if (in_heads(name)) return only_backbone || in_classifier(name);
    const auto in_name = [&](const std::string& part) {
      return name.find(part) != std::string::npos;
    };
    return !given.contains(name) && std::ranges::any_of(parts, in_name);
  };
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
