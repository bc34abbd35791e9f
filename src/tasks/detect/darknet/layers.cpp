#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

/// A layer from its section, and back.
namespace lockstep::tasks::darknet {
namespace {

using config::integer;
using config::integers;
using config::Key;
using config::kOptional;
using config::kRequired;
using config::number;

constexpr Index kMaxLayers = 2000;
constexpr double kMaxFilters = 1 << 16;
constexpr double kMaxWindow = 63;

// In the order of their enumerations.
constexpr std::array<std::string_view, 7> kKinds{"convolutional", "maxpool", "route", "shortcut",
                                                 "upsample",      "dropout", "yolo"};
constexpr std::array<std::string_view, 6> kActivations{"linear", "leaky", "mish",
                                                       "relu",   "swish", "logistic"};

Kind kind_of(const Section& section) {
  if (section.name == "conv") return Kind::convolutional;
  if (section.name == "max") return Kind::maxpool;
  const auto* found = std::ranges::find(kKinds, section.name);
  if (found == kKinds.end()) {
    throw BadInput("{}: [{:.60}] is not supported here. After [net], the sections are [{}].",
                   section.origin, section.name, fmt::join(kKinds, "], ["));
  }
  return static_cast<Kind>(found - kKinds.begin());
}

Key activation_key(const char* fallback) {
  return config::text("activation", fallback, "")
      .one_of({kActivations.begin(), kActivations.end()});
}

Activation activation_of(const config::Recipe& values) {
  return static_cast<Activation>(std::ranges::find(kActivations, values.text("activation")) -
                                 kActivations.begin());
}

Key window_key(const char* name, const char* fallback) {
  return integer(name, fallback, "").between(1, kMaxWindow);
}

/// For a key that is accepted only at its default, at which it does nothing.
void require_default(const config::Recipe& values, const char* name, double fallback) {
  if (values.number(name) == fallback) return;
  throw BadInput("{0}: {1}={2} is not supported; only {1}={3} is.", values.origin(name), name,
                 values.text(name), fallback);
}

Index absolute(Index reference, Index index, const std::string& origin) {
  const Index target = reference < 0 ? index + reference : reference;
  if (target < 0 || target >= index) {
    throw BadInput(
        "{}: layer {} refers to {}, which is not a layer before it. Layers count from 0.", origin,
        index, reference);
  }
  return target;
}

void read_convolution(const Section& section, Layer& layer) {
  const config::Recipe values = checked(
      section, {integer("filters", "1", "").between(1, kMaxFilters), window_key("size", "1"),
                window_key("stride", "1"), integer("groups", "1", "").between(1, kMaxFilters),
                integer("pad", "0", "").between(0, kMaxWindow),
                integer("padding", "0", "").between(0, kMaxWindow),
                integer("batch_normalize", "0", "").between(0, 1), activation_key("logistic"),
                number("dilation", "1", "")});
  require_default(values, "dilation", 1);
  layer.filters = values.integer("filters");
  layer.size = values.integer("size");
  layer.stride = values.integer("stride");
  layer.groups = values.integer("groups");
  layer.padding = values.integer("pad") != 0 ? layer.size / 2 : values.integer("padding");
  layer.batch_normalize = values.integer("batch_normalize") != 0;
  layer.activation = activation_of(values);
}

void read_maxpool(const Section& section, Layer& layer) {
  const config::Recipe values =
      checked(section, {window_key("stride", "1"), window_key("size", kOptional),
                        integer("padding", kOptional, "").between(0, kMaxWindow)});
  layer.stride = values.integer("stride");
  layer.size = values.has("size") ? values.integer("size") : layer.stride;
  layer.padding = values.has("padding") ? values.integer("padding") : layer.size - 1;
  if (layer.padding > 2 * (layer.size - 1)) {
    throw BadInput("{}: padding={} leaves windows of size {} with nothing in them. Lower it.",
                   values.origin("padding"), layer.padding, layer.size);
  }
}

void read_route(const Section& section, Index index, Layer& layer) {
  const config::Recipe values =
      checked(section, {integers("layers", kRequired, ""),
                        integer("groups", "1", "").between(1, kMaxFilters),
                        integer("group_id", "0", "").at_least(0)});
  layer.inputs.clear();
  for (const Index reference : values.integers("layers")) {
    layer.inputs.push_back(absolute(reference, index, values.origin("layers")));
  }
  layer.groups = values.integer("groups");
  layer.group_id = values.integer("group_id");
  if (layer.group_id >= layer.groups) {
    throw BadInput("{}: group_id is {}, but counts from 0 and must be below groups, {}.",
                   values.origin("group_id"), layer.group_id, layer.groups);
  }
}

void read_shortcut(const Section& section, Index index, Layer& layer) {
  const config::Recipe values =
      checked(section, {integer("from", kRequired, ""), activation_key("linear")});
  layer.inputs.push_back(absolute(values.integer("from"), index, values.origin("from")));
  layer.activation = activation_of(values);
}

std::vector<Key> yolo_keys() {
  std::vector<Key> keys{
      integer("classes", "20", "").between(1, kMaxFilters),
      integer("num", kOptional, "").at_least(1),
      config::numbers("anchors", kRequired, "").above(0),
      integers("mask", kOptional, "").at_least(0),
      number("scale_x_y", "1", "").between(1, 4),
      number("ignore_thresh", "0.5", "").between(0, 1),
      number("iou_thresh", "1", "").between(0, 1),
      config::text("iou_loss", "mse", "").one_of({"mse", "iou", "giou", "diou", "ciou"}),
      number("iou_normalizer", "0.75", "").at_least(0),
      number("obj_normalizer", "1", "").at_least(0),
      number("max_delta", kOptional, "").above(0),
      number("label_smooth_eps", "0", "").between(0, 1),
      number("truth_thresh", "1", ""),
      integer("new_coords", "0", "").between(0, 1),
      integer("objectness_smooth", "0", "").between(0, 1)};
  std::ranges::move(yolo_recipe_keys(), std::back_inserter(keys));
  return keys;
}

Head read_head(const Section& section) {
  const config::Recipe values = checked(section, yolo_keys());
  require_default(values, "truth_thresh", 1);
  Head head{.classes = values.integer("classes"),
            .anchors = values.numbers("anchors"),
            .scale_x_y = values.number("scale_x_y"),
            .ignore_thresh = values.number("ignore_thresh"),
            .iou_thresh = values.number("iou_thresh"),
            .iou_loss = values.text("iou_loss"),
            .iou_normalizer = values.number("iou_normalizer"),
            .obj_normalizer = values.number("obj_normalizer"),
            .label_smooth_eps = values.number("label_smooth_eps"),
            .new_coords = values.integer("new_coords") != 0,
            .objectness_smooth = values.integer("objectness_smooth") != 0};
  if (values.has("max_delta")) head.max_delta = values.number("max_delta");
  const Index pairs = values.has("num") ? values.integer("num") : std::ssize(head.anchors) / 2;
  if (std::ssize(head.anchors) % 2 != 0 || std::ssize(head.anchors) / 2 != pairs) {
    throw BadInput("{}: anchors has {} numbers, but needs a width and a height for each of num={}.",
                   values.origin("anchors"), head.anchors.size(), pairs);
  }
  head.mask.resize(pairs);
  std::iota(head.mask.begin(), head.mask.end(), 0);
  if (values.has("mask")) head.mask = values.integers("mask");
  if (std::ranges::max(head.mask) >= pairs) {
    throw BadInput("{}: mask names anchor {}, but the {} anchors count from 0.",
                   values.origin("mask"), std::ranges::max(head.mask), pairs);
  }
  return head;
}

Layer layer_from(Section section, Index index) {
  std::erase_if(section.settings, [](const auto& setting) { return setting.key == kStopKey; });
  Layer layer{.kind = kind_of(section), .inputs = {index - 1}};
  switch (layer.kind) {
    case Kind::convolutional:
      read_convolution(section, layer);
      break;
    case Kind::maxpool:
      read_maxpool(section, layer);
      break;
    case Kind::route:
      read_route(section, index, layer);
      break;
    case Kind::shortcut:
      read_shortcut(section, index, layer);
      break;
    case Kind::upsample:
      layer.stride = checked(section, {window_key("stride", "2")}).integer("stride");
      break;
    case Kind::dropout:
      layer.probability = checked(section, {number("probability", "0.2", "").at_least(0).below(1)})
                              .number("probability");
      break;
    case Kind::yolo:
      layer.head = read_head(section);
      break;
  }
  return layer;
}

template <class T>
std::string assign(std::string_view key, const T& value) {
  return fmt::format("{}={}", key, value);
}

std::vector<std::string> assignments(const Head& head) {
  std::vector<std::string> lines{fmt::format("mask={}", fmt::join(head.mask, ",")),
                                 fmt::format("anchors={}", fmt::join(head.anchors, ",")),
                                 assign("classes", head.classes),
                                 assign("num", head.anchors.size() / 2),
                                 assign("scale_x_y", head.scale_x_y),
                                 assign("ignore_thresh", head.ignore_thresh),
                                 assign("iou_thresh", head.iou_thresh),
                                 assign("iou_loss", head.iou_loss),
                                 assign("iou_normalizer", head.iou_normalizer),
                                 assign("obj_normalizer", head.obj_normalizer)};
  if (head.max_delta) lines.push_back(assign("max_delta", *head.max_delta));
  if (head.label_smooth_eps > 0) lines.push_back(assign("label_smooth_eps", head.label_smooth_eps));
  if (head.new_coords) lines.emplace_back("new_coords=1");
  if (head.objectness_smooth) lines.emplace_back("objectness_smooth=1");
  return lines;
}

}  // namespace

std::vector<Key> yolo_recipe_keys() {
  return {number("jitter", "0.2", "").at_least(0).below(0.5),
          number("resize", "1", "").above(0),
          number("random", "0", "").at_least(0),
          integer("max", "200", "").at_least(1),
          config::text("nms_kind", "default", "").one_of({"default", "greedynms", "diounms"}),
          number("beta_nms", "0.6", "").above(0),
          number("cls_normalizer", "1", ""),
          number("show_details", "1", "")};
}

Network network_from(const std::vector<Section>& sections) {
  Network network;
  for (const Section& section : sections) {
    if (&section == sections.data() && is_net(section)) continue;
    if (network.size() == kMaxLayers) {
      throw BadInput("{}: a network has at most {} layers.", section.origin, kMaxLayers);
    }
    network.layers.push_back(layer_from(section, network.size()));
    network.origins.push_back(section.origin);
  }
  if (network.heads().empty()) {
    throw BadInput("{}: the network ends without a [yolo] section, so it detects nothing.",
                   sections.back().origin);
  }
  return network;
}

std::string_view name_of(Kind kind) {
  return kKinds.at(static_cast<std::size_t>(kind));
}

std::vector<std::string> assignments(const Layer& layer, Index index) {
  const std::string activation =
      assign("activation", kActivations.at(static_cast<std::size_t>(layer.activation)));
  std::vector<std::string> lines;
  switch (layer.kind) {
    case Kind::convolutional:
      lines = {assign("filters", layer.filters), assign("size", layer.size),
               assign("stride", layer.stride),
               layer.padding == layer.size / 2 ? "pad=1" : assign("padding", layer.padding)};
      if (layer.groups > 1) lines.push_back(assign("groups", layer.groups));
      if (layer.batch_normalize) lines.emplace_back("batch_normalize=1");
      lines.push_back(activation);
      break;
    case Kind::maxpool:
      lines = {assign("size", layer.size), assign("stride", layer.stride)};
      if (layer.padding != layer.size - 1) lines.push_back(assign("padding", layer.padding));
      break;
    case Kind::route: {
      // Relative, since some readers take an absolute 0 for the layer itself.
      std::vector<Index> offsets = layer.inputs;
      for (Index& offset : offsets) offset -= index;
      lines = {fmt::format("layers={}", fmt::join(offsets, ","))};
      if (layer.groups > 1) {
        lines.insert(lines.end(),
                     {assign("groups", layer.groups), assign("group_id", layer.group_id)});
      }
      break;
    }
    case Kind::shortcut:
      return {assign("from", layer.inputs.back() - index), activation};
    case Kind::upsample:
      return {assign("stride", layer.stride)};
    case Kind::dropout:
      return {assign("probability", layer.probability)};
    case Kind::yolo:
      return assignments(layer.head);
  }
  return lines;
}

}  // namespace lockstep::tasks::darknet
