#include "tasks/detect/darknet/map_weights.hpp"

#include <set>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/pretrained.hpp"

namespace lockstep::tasks::darknet {
namespace {

std::vector<std::string> all_names(Index layer) {
  Names names = names_of(layer);
  return {names.weight, names.bias, names.scale, names.shift, names.mean, names.variance};
}

/// Without DataParallel's prefix, and without the counters that thop leaves in a model.
std::string own_name(const std::string& name) {
  if (name.ends_with("total_ops") || name.ends_with("total_params")) return "";
  const std::size_t start = name.find("module_list.");
  return start == std::string::npos ? name : name.substr(start);
}

}  // namespace

Pretrained map_weights(const Network& network, NamedTensors weights) {
  Pretrained pretrained;
  NamedTensors& tensors = pretrained.tensors;
  const auto flat = weights.find("darknet");
  tensors = flat == weights.end() ? renamed(std::move(weights), own_name)
                                  : split_weights(network, flat->second.as<float>()).tensors;

  Index end = network.size();
  while (end > 0 && !tensors.contains(names_of(end - 1).weight)) --end;
  if (end == 0) {
    throw BadInput("the weights are not a Darknet network's: they have no {}. Check model.weights",
                   names_of(0).weight);
  }
  pretrained.only_backbone = end < network.heads().front();
  std::set<std::string> fresh;
  const auto start_afresh = [&](Index layer) {
    for (const std::string& name : all_names(layer)) {
      tensors.erase(name);
      fresh.insert(name);
    }
  };
  if (end < network.heads().back()) {
    for (Index layer = end; layer < network.size(); ++layer) start_afresh(layer);
    pretrained.notes.push_back(fmt::format(
        "The weights end with layer {}, as a backbone's do; layers {} to {} start afresh.", end - 1,
        end, network.size() - 1));
  }
  for (const Index index : network.heads()) {
    const Head& head = network.layers[index].head;
    const auto given = tensors.find(names_of(index - 1).weight);
    if (given == tensors.end() || given->second.shape.empty()) continue;
    const Index filters = given->second.shape[0];
    const Index classes = filters / std::ssize(head.mask) - 5;
    if (classes == head.classes || classes < 1 || filters % std::ssize(head.mask) != 0) continue;
    start_afresh(index - 1);
    pretrained.notes.push_back(
        fmt::format("The head in layer {} was made for {} classes, and is reset for {}.", index - 1,
                    classes, head.classes));
  }
  pretrained.optional = [fresh](const std::string& name) { return fresh.contains(name); };
  return pretrained;
}

}  // namespace lockstep::tasks::darknet
