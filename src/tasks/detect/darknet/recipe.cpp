#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

/// A network in a recipe, and both in a cfg.
namespace lockstep::tasks::darknet {
namespace {

using Lines = std::vector<std::string>;

/// From "route layers=-1,-3".
Section section_of(const std::string& item, const std::string& origin, std::size_t index) {
  const std::size_t name_end = std::min(item.find(' '), item.size());
  std::string text = fmt::format("[{}]{}", item.substr(0, name_end), item.substr(name_end));
  std::ranges::replace(text, ' ', '\n');
  const std::string place = fmt::format("{} (model.layers, item {})", origin, index);
  const std::vector<Section> sections = parse_sections(text, place);
  Section section = sections.front();
  if (sections.size() > 1 || !section.repeats.empty()) {
    throw BadInput("{}: write one section's name, and then each of its keys once.", place);
  }
  section.origin = place;
  for (config::Setting& setting : section.settings) setting.origin = place;
  std::vector<config::Key> of_recipes = yolo_recipe_keys();
  of_recipes.push_back({.name = kStopKey});
  for (const config::Key& key : of_recipes) {
    if (std::ranges::count(section.settings, key.name, &config::Setting::key) > 0) {
      throw BadInput(
          "{}: {} has no effect in a layer. Use the recipe's augment, nms and freeze keys.", place,
          key.name);
    }
  }
  return section;
}

void set_anchors(Network& network, const config::Recipe& recipe) {
  const std::vector<double> anchors = recipe.numbers("model.anchors");
  for (const Index index : network.heads()) {
    std::vector<double>& own = network.layers[index].head.anchors;
    if (own.size() != anchors.size()) {
      throw BadInput(
          "{}: model.anchors has {} numbers, but this network takes {}: the width and "
          "height of {} anchors.",
          recipe.origin("model.anchors"), anchors.size(), own.size(), own.size() / 2);
    }
    own = anchors;
  }
}

/// Darknet knows no epochs. One `power` shapes both its burn-in and its polynomial.
void add_schedule(Lines& lines, const config::Recipe& recipe) {
  if (recipe.has("steps")) lines.push_back("max_batches=" + recipe.text("steps"));
  if (recipe.has("schedule.warmup_steps")) {
    lines.push_back("burn_in=" + recipe.text("schedule.warmup_steps"));
  }
  const bool linear = recipe.text("schedule.warmup_kind") == "linear";
  const bool warms =
      recipe.has("schedule.warmup_steps") && recipe.integer("schedule.warmup_steps") > 0;
  if (warms && linear) lines.emplace_back("power=1");
  if (recipe.text("schedule.kind") == "polynomial") {
    lines.emplace_back("policy=poly");
    if (!warms) lines.push_back("power=" + recipe.text("schedule.power"));
  }
  if (recipe.text("schedule.kind") != "step" || !recipe.has("schedule.milestone_steps")) return;
  const std::vector<Index> steps = recipe.integers("schedule.milestone_steps");
  std::vector<double> scales;
  if (recipe.has("schedule.gammas")) scales = recipe.numbers("schedule.gammas");
  scales.resize(steps.size(), recipe.number("schedule.gamma"));
  if (steps.empty()) return;
  lines.insert(lines.end(), {"policy=steps", fmt::format("steps={}", fmt::join(steps, ",")),
                             fmt::format("scales={}", fmt::join(scales, ","))});
}

void add_optimizer(Lines& lines, const config::Recipe& recipe) {
  const std::string& kind = recipe.text("optimizer.kind");
  // Another optimiser's rate would mean something else to Darknet's SGD.
  if (kind != "sgd" && kind != "adam") return;
  lines.push_back("learning_rate=" + recipe.text("optimizer.lr"));
  if (kind == "sgd") {
    lines.push_back("momentum=" + recipe.text("optimizer.momentum"));
  } else {
    const std::vector<double> betas = recipe.numbers("optimizer.betas");
    lines.insert(
        lines.end(),
        {"adam=1", fmt::format("B1={}", betas[0]), fmt::format("B2={}", betas[1]),
         fmt::format("eps={:.12g}", recipe.number("optimizer.epsilon") * recipe.number("batch"))});
  }
  lines.push_back("decay=" + recipe.text("optimizer.weight_decay"));
}

Lines net_lines(const Network& network, const config::Recipe& recipe) {
  const std::vector<Index> size = recipe.integers("image.size");
  Lines lines{"batch=" + recipe.text("batch"),
              "subdivisions=1",
              fmt::format("width={}", size[1]),
              fmt::format("height={}", size[0]),
              "channels=3",
              fmt::format("letter_box={:d}", recipe.flag("image.letterbox")),
              "hue=" + recipe.text("augment.hue"),
              "saturation=" + recipe.text("augment.saturation"),
              "exposure=" + recipe.text("augment.exposure"),
              fmt::format("flip={:d}", recipe.number("augment.flip") > 0),
              fmt::format("mosaic={:d}", recipe.number("augment.mosaic") > 0)};
  if (recipe.number("augment.mixup") > 0) lines.emplace_back("mixup=1");
  if (recipe.integer("augment.blur") > 0) lines.push_back("blur=" + recipe.text("augment.blur"));
  if (const double noise = recipe.number("augment.noise"); noise > 0) {
    lines.push_back(fmt::format("gaussian_noise={:.0f}", noise));
  }
  if (recipe.number("augment.multiscale") > 1) {
    lines.push_back(fmt::format("resize_step={}", recipe.has("augment.multiscale_unit")
                                                      ? recipe.integer("augment.multiscale_unit")
                                                      : std::ranges::max(strides(network))));
  }
  if (recipe.has("ema.decay") && recipe.has("ema.end") && recipe.has("steps")) {
    lines.push_back("ema_alpha=" + recipe.text("ema.decay"));
  }
  add_optimizer(lines, recipe);
  add_schedule(lines, recipe);
  return lines;
}

Lines yolo_lines(const config::Recipe& recipe) {
  const double scales = recipe.number("augment.multiscale");
  Lines lines{"jitter=" + recipe.text("augment.jitter"), "resize=" + recipe.text("augment.zoom"),
              fmt::format("random={}", scales > 1 ? scales : 0)};
  if (recipe.has("augment.max_boxes")) lines.push_back("max=" + recipe.text("augment.max_boxes"));
  if (recipe.text("nms.kind") == "diou") {
    lines.insert(lines.end(), {"nms_kind=diounms", "beta_nms=" + recipe.text("nms.beta")});
  }
  return lines;
}

}  // namespace

double smoothing_of(const Head& head, const config::Recipe& recipe) {
  const double smoothing = recipe.number("loss.smoothing");
  return smoothing > 0 ? smoothing : head.label_smooth_eps;
}

std::string cfg_text(const Network& network, const config::Recipe& recipe) {
  std::string text = fmt::format("[net]\n{}\n", fmt::join(net_lines(network, recipe), "\n"));
  for (Index index = 0; index < network.size(); ++index) {
    Layer layer = network.layers[index];
    layer.head.label_smooth_eps = smoothing_of(layer.head, recipe);
    Lines lines = assignments(layer, index);
    if (layer.kind == Kind::yolo) std::ranges::move(yolo_lines(recipe), std::back_inserter(lines));
    text += fmt::format("\n# {}\n[{}]\n{}\n", index, name_of(layer.kind), fmt::join(lines, "\n"));
  }
  return text;
}

Network listed_network(const config::Recipe& recipe, const std::string& key) {
  std::vector<Section> sections;
  for (const std::string& item : recipe.texts(key)) {
    sections.push_back(section_of(item, recipe.origin(key), sections.size()));
  }
  if (sections.empty()) throw BadInput("{}: {} is empty.", recipe.origin(key), key);
  return network_from(sections);
}

bool describes_network(const config::Recipe& recipe) {
  return recipe.text("task") == "detect" && recipe.text("model.family") == "darknet";
}

Network network_of(const config::Recipe& recipe, Index classes) {
  const std::string& backbone = recipe.text("model.backbone");
  if (recipe.has("model.cfg")) {
    throw BadInput("{}: model.cfg is read only when a recipe is loaded from its file.",
                   recipe.origin("model.cfg"));
  }
  if (recipe.has("model.layers") != (backbone == kListedBackbone)) {
    throw BadInput(
        "{}: model.backbone is {}. `{}` goes with model.cfg or model.layers, and the "
        "built-in networks with neither.",
        recipe.origin("model.backbone"), backbone, kListedBackbone);
  }
  Network network =
      recipe.has("model.layers") ? listed_network(recipe, "model.layers") : built_in(backbone);
  if (recipe.has("model.anchors")) set_anchors(network, recipe);
  return with_classes(std::move(network), classes);
}

config::Settings settings_of(const Network& network) {
  config::Value layers{.list = true};
  for (Index index = 0; index < network.size(); ++index) {
    const Layer& layer = network.layers[index];
    layers.items.push_back(
        fmt::format("{} {}", name_of(layer.kind), fmt::join(assignments(layer, index), " ")));
  }
  const std::string origin = "the network";
  return {{"model.backbone", {.items = {std::string(kListedBackbone)}}, origin},
          {"model.layers", layers, origin},
          {"model.anchors", {}, origin}};
}

}  // namespace lockstep::tasks::darknet
