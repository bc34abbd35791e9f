#include <algorithm>
#include <bit>

#include "lockstep/base/error.hpp"

#include "tasks/detect/ppyolo/keys.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using config::flag;
using config::integer;
using config::integers;
using config::kOptional;
using config::number;
using config::text;

constexpr double kMostChannels = 8192;

std::vector<std::string> neck_words() {
  return {"fpn", "pan", "tiny"};
}

std::vector<std::string> activation_words() {
  return {"linear", "relu", "leaky", "mish", "hard_swish", "hard_sigmoid", "sigmoid", "swish"};
}

std::vector<std::string> overlap_words() {
  return {"iou", "giou", "diou", "ciou"};
}

float single(const config::Recipe& recipe, const char* key) {
  return static_cast<float>(recipe.number(key));
}

NeckOptions neck_of(const config::Recipe& recipe, std::size_t levels) {
  using Kind = NeckOptions::Kind;
  NeckOptions neck{.kind = enumerator<Kind>(recipe.text("model.neck.kind"), neck_words()),
                   .channels = recipe.integers("model.neck.channels"),
                   .width = recipe.number("model.neck.width"),
                   .pairs = recipe.integer("model.neck.pairs"),
                   .activation = enumerator<nn::Activation>(recipe.text("model.neck.activation"),
                                                            activation_words()),
                   .spp = recipe.flag("model.neck.spp")};
  expect(neck.channels.empty() || neck.channels.size() >= levels, recipe, "model.neck.channels",
         fmt::format("needs a number for each of the {} levels", levels));
  expect(neck.kind != Kind::pan || neck.pairs > 0 || !neck.spp, recipe, "model.neck.spp",
         "takes the place of a convolution in `pan`, so model.neck.pairs must be above 0");
  if (const std::string& word = recipe.text("model.neck.coordinates"); word != "none") {
    expect(neck.kind == Kind::fpn, recipe, "model.neck.coordinates", "is only for the neck `fpn`");
    neck.coordinates = enumerator<graph::Coordinates>(word, {"symmetric", "paddle"});
  }
  const graph::DropBlockOptions drop{recipe.integer("model.drop_block.size"),
                                     single(recipe, "model.drop_block.keep")};
  expect(drop.size % 2 == 1, recipe, "model.drop_block.size", "must be odd");
  if (drop.keep < 1) neck.drop_block = drop;
  return neck;
}

std::vector<Index> strides_of(const config::Recipe& recipe) {
  std::vector<Index> strides = recipe.integers("model.strides");
  bool halving = !strides.empty() && std::has_single_bit(static_cast<std::uint64_t>(strides[0]));
  for (std::size_t i = 1; i < strides.size(); ++i) halving &= strides[i - 1] == 2 * strides[i];
  expect(halving, recipe, "model.strides", "must be a run of 32, 16, 8 and 4, as in [32, 16]");
  return strides;
}

std::vector<std::vector<Index>> masks_of(const config::Recipe& recipe, Index anchors,
                                         Index levels) {
  const std::vector<Index> given = recipe.integers("model.masks");
  const char* key = given.empty() ? "model.anchors" : "model.masks";
  const Index count = given.empty() ? anchors : std::ssize(given);
  const Index each = count / levels;
  expect(each > 0 && each * levels == count && each <= kMostLevelAnchors, recipe, key,
         fmt::format("has {} anchors, but the {} levels of model.strides need equally many, from "
                     "1 to {} each",
                     count, levels, kMostLevelAnchors));
  std::vector<std::vector<Index>> masks(levels);
  for (Index i = 0; i < count; ++i) {
    const Index anchor = given.empty() ? (levels - 1 - i / each) * each + i % each : given[i];
    expect(anchor < anchors, recipe, key,
           fmt::format("names anchor {}, but there are only {}, counted from 0", anchor, anchors));
    masks[i / each].push_back(anchor);
  }
  return masks;
}

/// Those of PP-YOLO on ResNet-18, of tiny, or else of the two large models.
std::vector<double> published_anchors(const config::Recipe& recipe) {
  const bool usual_masks = recipe.integers("model.masks").empty();
  if (usual_masks && strides_of(recipe).size() == 2) {
    return {10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319};
  }
  if (recipe.text("model.neck.kind") == "tiny") {
    return {10, 15, 24, 36, 72, 42, 35, 87, 102, 96, 60, 170, 220, 125, 128, 222, 264, 266};
  }
  return {10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326};
}

}  // namespace

void expect(bool holds, const config::Recipe& recipe, const std::string& key,
            const std::string& need) {
  if (!holds) throw BadInput("{}: {} {}.", recipe.origin(key), key, need);
}

std::vector<config::Key> model_keys() {
  return {
      number("model.width", "1",
             "Multiplies the backbone's `model.scale`, or else a first stage of 64 "
             "channels.")
          .above(0)
          .at_most(8),
      integers("model.strides", "[32, 16, 8]", "The levels that detect, deepest first.")
          .between(4, 32),
      text("model.neck.kind", "fpn", "The neck of PP-YOLO, of v2 (`pan`), or of tiny.")
          .one_of(neck_words()),
      integers("model.neck.channels", "[]",
               "The channels of each level, if not the published ones.")
          .between(1, kMostChannels),
      number("model.neck.width", "1", "Multiplies the neck's channels.").above(0).at_most(8),
      integer("model.neck.pairs", "2", "Pairs of a 1x1 and a 3x3 convolution in each level.")
          .between(0, 9),
      text("model.neck.activation", "leaky", "After each of the neck's convolutions.")
          .one_of(activation_words())
          .binds_weights(),
      flag("model.neck.spp", "false", "Spatial pyramid pooling in the deepest level."),
      text("model.neck.coordinates", "none",
           "CoordConv: from -1 to 1, or to -0.5 as in PaddleDetection since 2.0.")
          .one_of({"none", "symmetric", "paddle"})
          .binds_weights(config::Binding::strict),
      number("model.drop_block.keep", "1", "The share that DropBlock keeps.").above(0).at_most(1),
      integer("model.drop_block.size", "3", "The side of DropBlock's blocks.").between(1, 15),
      config::numbers("model.anchors", kOptional,
                      "Widths and heights in input pixels. If not set, they are those of the "
                      "weights, or else fitted to the data.")
          .between(0.01, 1e5)
          .binds_weights(),
      integers("model.masks", "[]",
               "The anchors of one level after another; if empty, the last go to the deepest.")
          .at_least(0),
      number("model.grid_scale", "1.05", "Grid sensitivity: a centre can reach this many cells.")
          .between(0.5, 4)
          .binds_weights(),
      number("model.iou_aware", kOptional,
             "Predict each box's IoU too, and give it this share in the confidence.")
          .between(0, 1),
      number("model.object_prior", "0.5", "Where objectness starts; 0.01 shortens a short run.")
          .between(1e-6, 0.99),
      number("model.min_confidence", "0.01", "Boxes of less confidence are dropped before NMS.")
          .between(0, 1),
  };
}

std::vector<double> anchor_sides(const config::Recipe& recipe) {
  return recipe.has(kAnchorsKey) ? recipe.numbers(kAnchorsKey) : published_anchors(recipe);
}

std::optional<OpenAnchors> unset_anchors(const config::Recipe& recipe) {
  OpenAnchors open{published_anchors(recipe)};
  for (const std::vector<Index>& mask :
       masks_of(recipe, std::ssize(open.published) / 2, std::ssize(strides_of(recipe)))) {
    open.used.insert(mask.begin(), mask.end());
  }
  return open;
}

Model model_of(const Setup& setup) {
  const config::Recipe& recipe = *setup.recipe;
  Model model{.recipe = &recipe,
              .backbone = backbone_of(recipe),
              .classes = setup.classes,
              .strides = strides_of(recipe),
              .grid_scale = single(recipe, "model.grid_scale"),
              .iou_aware = recipe.has("model.iou_aware"),
              .object_prior = recipe.number("model.object_prior")};
  model.neck = neck_of(recipe, model.strides.size());
  model.neck.seed = setup.seed;
  const std::vector<double> sides = anchor_sides(recipe);
  expect(sides.size() % 2 == 0, recipe, "model.anchors", "needs a width and a height for each");
  for (std::size_t i = 0; i < sides.size(); i += 2) {
    model.anchors.push_back({static_cast<float>(sides[i]), static_cast<float>(sides[i + 1])});
  }
  model.masks = masks_of(recipe, std::ssize(model.anchors), std::ssize(model.strides));
  return model;
}

std::vector<config::Key> loss_keys() {
  return {
      number("loss.ignore_iou", "0.7", "A box that overlaps a truth by more is no background.")
          .between(0, 1),
      number("loss.anchor_iou", "1", "Free anchors that fit a truth better answer for it too.")
          .between(0, 1),
      flag("loss.label_smoothing", "false", "Move class targets by 1/40, or 1/classes if less."),
      number("loss.grid_scale", kOptional,
             "The loss's grid sensitivity, if it is not model.grid_scale.")
          .between(0.5, 4),
      number("loss.iou.weight", "2.5", "Multiplies the IoU term; 0 leaves it out.").between(0, 1e6),
      text("loss.iou.kind", "iou", "The IoU term's measure of overlap.").one_of(overlap_words()),
      flag("loss.iou.squared", "true", "Whether the term is 1 - IoU², and not 1 - IoU."),
      flag("loss.iou.plain_centres", "false",
           "The IoU term decodes without grid sensitivity, as DiouLossYolo does."),
      number("loss.iou_aware.weight", "1", "Multiplies the loss of the predicted IoU.")
          .between(0, 1e6),
      text("loss.iou_aware.kind", "iou", "The measure that is predicted.").one_of(overlap_words()),
      flag("loss.iou_aware.one_sided", "false", "Only -IoU log p, as in the static graphs."),
  };
}

LossOptions loss_of(const Setup& setup) {
  const config::Recipe& recipe = *setup.recipe;
  const auto kind = [&](const char* key) {
    return enumerator<OverlapKind>(recipe.text(key), overlap_words());
  };
  const float smoothing = 1 / static_cast<float>(std::max<Index>(setup.classes, 40));
  return {.ignore_iou = single(recipe, "loss.ignore_iou"),
          .smoothing = recipe.flag("loss.label_smoothing") ? smoothing : 0,
          .iou_weight = single(recipe, "loss.iou.weight"),
          .iou_kind = kind("loss.iou.kind"),
          .iou_squared = recipe.flag("loss.iou.squared"),
          .iou_plain_centres = recipe.flag("loss.iou.plain_centres"),
          .aware_weight = single(recipe, "loss.iou_aware.weight"),
          .aware_kind = kind("loss.iou_aware.kind"),
          .aware_one_sided = recipe.flag("loss.iou_aware.one_sided")};
}

}  // namespace lockstep::tasks::detect::ppyolo
