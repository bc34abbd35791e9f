#include "tasks/detect/darknet/family.hpp"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/io/weights.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

#include "tasks/detect/darknet/feed.hpp"
#include "tasks/detect/darknet/map_weights.hpp"
#include "tasks/detect/darknet/model.hpp"
#include "tasks/detect/darknet/ops/loss.hpp"
#include "tasks/detect/darknet/teacher.hpp"

namespace lockstep::tasks::darknet {
namespace {

using graph::Value;

std::vector<config::Key> keys() {
  using config::kOptional;
  std::vector<config::Key> all{
      config::text("model.cfg", kOptional,
                   "A Darknet cfg, whose layers become `model.layers` as the recipe is read."),
      config::texts("model.layers", kOptional,
                    "For the backbone `darknet`: each layer's section name and `key=value` pairs."),
      config::numbers(
          "model.anchors", kOptional,
          "Widths and heights in input pixels. If not set, they are those of the cfg or "
          "the weights, or else fitted to the data.")
          .above(0)
          .binds_weights(),
      config::number("loss.overlap_gain", "50",
                     "Times a head's `iou_normalizer`, the weight of a box loss other than `mse`. "
                     "With `darknet`, boxes take Darknet's own step instead of the gradient.")
          .at_least(0)
          .one_of({"darknet"}),
      config::number("loss.smoothing", "0",
                     "Class targets lie half of this inside 0 and 1. At 0, each head has its "
                     "`label_smooth_eps`.")
          .between(0, 1),
      config::integer(
          "sparsity.mode", "0",
          "What `sparsity.strength` acts on: 0 spares the layers that feed shortcuts, 1 "
          "includes them, and 2 takes only the last layer of each residual block.")
          .between(0, 2),
  };
  std::ranges::move(augment_keys(), std::back_inserter(all));
  std::ranges::move(Teacher::keys(), std::back_inserter(all));
  return all;
}

LossOptions loss_options(const Head& head, const config::Recipe& recipe) {
  // In the order of OverlapKind.
  constexpr std::array<std::string_view, 4> kOverlaps{"iou", "giou", "diou", "ciou"};
  LossOptions options{.by_overlap = head.iou_loss != "mse",
                      .box_weight = static_cast<float>(head.iou_normalizer),
                      .darknet_step = recipe.text("loss.overlap_gain") == "darknet",
                      .share_boxes = head.iou_thresh < 1,
                      .object_weight = static_cast<float>(head.obj_normalizer),
                      .ignore_above = static_cast<float>(head.ignore_thresh),
                      .overlap_targets = head.objectness_smooth,
                      .smoothing = static_cast<float>(smoothing_of(head, recipe))};
  if (options.by_overlap) {
    options.overlap = static_cast<detect::OverlapKind>(std::ranges::find(kOverlaps, head.iou_loss) -
                                                       kOverlaps.begin());
    if (!options.darknet_step) {
      options.box_weight *= static_cast<float>(recipe.number("loss.overlap_gain"));
    }
    if (head.max_delta) options.box_clip = static_cast<float>(*head.max_delta);
  }
  return options;
}

std::optional<detect::OpenAnchors> built_in_anchors(const config::Recipe& recipe) {
  // Listed layers state their anchors, and a pupil must have those of its teacher's layers.
  if (recipe.text("model.backbone") == kListedBackbone || recipe.number("distill.weight") > 0) {
    return std::nullopt;
  }
  const Network network = network_of(recipe, 1);
  detect::OpenAnchors open;
  for (const Index index : network.heads()) {
    const Head& head = network.layers[index].head;
    open.published = head.anchors;
    open.used.insert(head.mask.begin(), head.mask.end());
  }
  return open;
}

class Darknet final : public detect::Detector {
 public:
  explicit Darknet(const detect::Setup& setup)
      : setup_(setup),
        network_(network_of(*setup.recipe, setup.classes)),
        scales_(setup, std::ranges::max(strides(network_))),
        teacher_(Teacher::of(*setup.recipe, network_)) {
    // Before anything else is built, so that a misfit is told at the size that the user gave.
    shapes(network_, setup.size.height, setup.size.width);
  }

  std::vector<data::ImageSize> sizes() const override { return scales_.all(); }
  Index size_at(Index step) const override { return scales_.at(step); }
  Index capacity() const override { return truth_capacity(setup_); }

  std::vector<graph::Output> build_losses(graph::Graph& graph, Value images,
                                          const detect::TruthInputs& truths) const override {
    const std::vector<detect::YoloLevel> levels = heads(graph, images);
    const std::vector<Index> layers = network_.heads();
    Value sums;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const Head& head = network_.layers[layers[i]].head;
      const Value assigned = assign_truths(
          graph, levels[i], truths.boxes, truths.labels,
          {anchors_of(head, graph, images), head.mask, static_cast<float>(head.iou_thresh)});
      const Value own = yolo_loss(graph, levels[i], truths.boxes, truths.labels, assigned,
                                  loss_options(head, *setup_.recipe));
      sums = sums ? add(graph, sums, own) : own;
    }
    std::vector<graph::Output> terms;
    for (const char* name : {"box", "objectness", "class"}) {
      const Index column = std::ssize(terms);
      terms.push_back({name, mean(graph, slice_channels(graph, sums, {column, column + 1}))});
    }
    if (teacher_) terms.push_back({"distill", teacher_->loss(graph, images, levels)});
    return terms;
  }

  Value build_candidates(graph::Graph& graph, Value images) const override {
    return yolo_candidates(graph, heads(graph, images));
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    return augmented_feed(setup_, scales_);
  }

  Pretrained map_weights(NamedTensors weights) const override {
    return darknet::map_weights(network_, std::move(weights));
  }

  NamedTensors unpack_weights(NamedTensors weights) const override {
    const auto flat = weights.find(io::kDarknetTensor);
    if (flat == weights.end()) return weights;
    return split_weights(network_, flat->second.as<float>()).tensors;
  }

  std::map<std::string, std::string> implied_structure() const override {
    const Head& head = network_.layers[network_.heads().front()].head;
    return {{"model.anchors", fmt::format("[{}]", fmt::join(head.anchors, ","))}};
  }

  void name_peer(Exporter& exporter) const override { exporter.peer = "YOLOv3v4-ModelCompression"; }

  std::vector<std::string> sparse_scales() const override {
    std::vector<std::string> names;
    for (const Index layer : penalised_layers(network_, setup_.recipe->integer("sparsity.mode"))) {
      names.push_back(names_of(layer).scale);
    }
    return names;
  }

  std::vector<std::string> notes() const override {
    const std::vector<data::ImageSize>& all = scales_.all();
    if (all.size() == 1) return {};
    return {fmt::format("Training takes {} input sizes, from {}x{} to {}x{}.", all.size(),
                        all.front().height, all.front().width, all.back().height,
                        all.back().width)};
  }

 private:
  std::vector<detect::YoloLevel> heads(graph::Graph& graph, Value images) const {
    return build_heads(nn::Scope(graph), images, network_, {.seed = setup_.seed});
  }

  detect::Setup setup_;
  Network network_;
  Scales scales_;
  std::optional<Teacher> teacher_;
};

}  // namespace

detect::Family family() {
  std::vector<std::string> backbones = built_in_names();
  backbones.emplace_back(kListedBackbone);
  return {
      .name = "darknet",
      .backbone = config::text("model.backbone", backbones.front(),
                               "A built-in network, or `darknet` for one that the recipe lists.")
                      .one_of(backbones),
      .keys = keys(),
      .make = [](const detect::Setup& setup) -> std::unique_ptr<detect::Detector> {
        return std::make_unique<Darknet>(setup);
      },
      .open_anchors = built_in_anchors};
}

}  // namespace lockstep::tasks::darknet
