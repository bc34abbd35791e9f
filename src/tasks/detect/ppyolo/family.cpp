#include "tasks/detect/ppyolo/family.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/graph/ops.hpp"

#include "tasks/detect/ppyolo/keys.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using graph::Value;

std::string paddle_name(const std::string& name) {
  const std::string module = name.substr(0, name.rfind('.') + 1);
  if (name.ends_with(".running_mean")) return module + "_mean";
  return name.ends_with(".running_var") ? module + "_variance" : name;
}

class PpYolo final : public Detector {
 public:
  explicit PpYolo(const Setup& setup)
      : setup_(&setup),
        recipe_(setup.recipe),
        model_(model_of(setup)),
        loss_(loss_of(setup)),
        augmentation_(augmentation_of(setup)) {
    const Index stride = model_.strides.front();
    for (const char* key : {"image.size", "augment.sizes", "augment.widths"}) {
      for (const Index side : recipe_->integers(key)) {
        expect(side % stride == 0, *recipe_, key,
               fmt::format("has {}, but needs multiples of the deepest stride, {}", side, stride));
      }
    }
  }

  std::vector<data::ImageSize> sizes() const override { return augmentation_.sizes; }
  Index size_at(Index step) const override { return augmentation_.size_at(step); }
  Index capacity() const override {
    return setup_->capacity(augmentation_.has(Transform::mixup) ? 2 : 1);
  }

  std::vector<graph::Output> build_losses(graph::Graph& graph, Value images,
                                          const TruthInputs& truths) const override {
    // Gathered, so that all terms share one collective.
    const Value terms = gather(graph, sample_terms(graph, images, truths));
    std::vector<graph::Output> outputs;
    const auto output = [&](const char* name, Term term) {
      outputs.push_back({name, mean(graph, slice_channels(graph, terms, {term, term + 1}))});
    };
    output("xy", xy_term);
    output("wh", wh_term);
    if (loss_.iou_weight > 0) output("iou", iou_term);
    if (model_.iou_aware) output("iou_aware", aware_term);
    output("object", object_term);
    output("class", class_term);
    return outputs;
  }

  Value build_candidates(graph::Graph& graph, Value images) const override {
    return yolo_candidates(graph, build_levels(graph, images, model_),
                           {.iou_factor = model_.iou_aware ? single("model.iou_aware") : 0,
                            .min_confidence = single("model.min_confidence")});
  }

  std::unique_ptr<data::Feed> training_feed() const override {
    return ppyolo::training_feed(*setup_->train, augmentation_, recipe_->integer("batch"),
                                 capacity());
  }

  Index unused_images() const override {
    return setup_->train == nullptr ? 0 : setup_->train->size() - std::ssize(augmentation_.images);
  }

  std::vector<std::string> notes() const override {
    if (unused_images() == 0) return {};
    return {fmt::format(
        "Training images that are left out for having no objects: {}. To train on them as "
        "background, add --set sampler.background=1.",
        unused_images())};
  }

  Pretrained map_weights(NamedTensors weights) const override {
    return ppyolo::map_weights(std::move(weights), model_);
  }

  std::map<std::string, std::string> implied_structure() const override {
    return {{kAnchorsKey, fmt::format("[{}]", fmt::join(anchor_sides(*recipe_), ","))}};
  }

  ClassLayout class_layout() const override {
    // Any IoUs come before all anchors.
    return {.leading = model_.iou_aware ? 1 : 0, .shared = Detector::class_layout().shared};
  }

  void name_peer(Exporter& exporter) const override {
    exporter.peer = "PaddleDetection";
    exporter.for_peer = [](NamedTensors ours) { return nn::renamed(std::move(ours), paddle_name); };
  }

 private:
  float single(const char* key) const { return static_cast<float>(recipe_->number(key)); }

  Value sample_terms(graph::Graph& graph, Value images, const TruthInputs& truths) const {
    const Shape shape = graph.type(images).shape;
    AnchorChoice choice{.anchors = model_.anchors_at({shape[1], shape[2]}),
                        .threshold = single("loss.anchor_iou")};
    std::vector<YoloLevel> levels = build_levels(graph, images, model_);
    Value total;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      if (recipe_->has("loss.grid_scale")) levels[i].scale_xy = single("loss.grid_scale");
      choice.mask = model_.masks[i];
      const Value terms = level_loss(graph, levels[i], truths, choice, loss_);
      total = total ? add(graph, total, terms) : terms;
    }
    return total;
  }

  const Setup* setup_;
  const config::Recipe* recipe_;
  Model model_;
  LossOptions loss_;
  Augmentation augmentation_;
};

std::unique_ptr<Detector> make(const Setup& setup) {
  return std::make_unique<PpYolo>(setup);
}

}  // namespace

Family family() {
  std::vector<config::Key> keys = model_keys();
  std::ranges::move(loss_keys(), std::back_inserter(keys));
  std::ranges::move(augmentation_keys(), std::back_inserter(keys));
  return {.name = "ppyolo",
          .backbone = nn::backbone_key("resnet50_vd"),
          .keys = std::move(keys),
          .defaults = {{"image.size", "[608, 608]"},
                       {"image.interpolation", "cubic"},
                       {"image.mean", "[0.485, 0.456, 0.406]"},
                       {"image.std", "[0.229, 0.224, 0.225]"},
                       {"nms.kind", "matrix"},
                       {"nms.min_score", "0.01"},
                       {"nms.add_pixel", "true"},
                       {"nms.clip", "true"}},
          .backbone_defaults = {{"model.last_conv", "false"}},
          .make = make,
          .open_anchors = unset_anchors};
}

}  // namespace lockstep::tasks::detect::ppyolo
