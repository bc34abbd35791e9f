#include "tasks/detect/darknet/teacher.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/nn/teacher.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"
#include "lockstep/tasks/distillation.hpp"

#include "tasks/detect/darknet/ops/distillation.hpp"

namespace lockstep::tasks::darknet {
namespace {

Index classes_of(const Network& network) {
  return network.layers[network.heads().front()].head.classes;
}

/// Each head's stride, way of giving sizes, and anchors.
std::vector<std::vector<double>> grids_of(const Network& network) {
  std::vector<std::vector<double>> grids;
  for (const Index index : network.heads()) {
    const Head& head = network.layers[index].head;
    std::vector<double>& grid = grids.emplace_back(1, static_cast<double>(strides(network)[index]));
    grid.push_back(head.new_coords ? 1 : 0);
    for (const Index anchor : head.mask) {
      grid.insert(grid.end(), {head.anchors[2 * anchor], head.anchors[2 * anchor + 1]});
    }
  }
  return grids;
}

}  // namespace

std::vector<config::Key> Teacher::keys() {
  std::vector<config::Key> keys = distillation_keys();
  keys.push_back(config::texts(
      "distill.layers", config::kOptional,
      "The teacher's network, as in `model.layers`. `prune` fills in this and `distill.teacher`."));
  return keys;
}

std::optional<Teacher> Teacher::of(const config::Recipe& recipe, const Network& pupil) {
  const double weight = recipe.number("distill.weight");
  if (weight == 0) return std::nullopt;
  if (!recipe.has("distill.teacher") || !recipe.has("distill.layers")) {
    throw BadInput(
        "{}: distill.weight needs distill.teacher and distill.layers. The recipe.yaml that `prune` "
        "writes has both.",
        recipe.origin("distill.weight"));
  }
  Network network = with_classes(listed_network(recipe, "distill.layers"), classes_of(pupil));
  if (grids_of(network) != grids_of(pupil)) {
    throw BadInput(
        "{}: the teacher's heads have other strides, anchors or new_coords than the model's.",
        recipe.origin("distill.layers"));
  }
  return Teacher(std::move(network), static_cast<float>(weight));
}

graph::Value Teacher::loss(graph::Graph& graph, graph::Value images,
                           const std::vector<detect::YoloLevel>& levels) const {
  const nn::Scope scope(graph, std::string(nn::kTeacherModule));
  const auto taught = build_heads(scope, images, network_, {.fixed = true});
  graph::Value sums;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const graph::Value own =
        distillation_loss(graph, levels[i].logits, taught[i].logits, classes_of(network_));
    sums = sums ? add(graph, sums, own) : own;
  }
  return scale(graph, mean(graph, sums), weight_);
}

}  // namespace lockstep::tasks::darknet
