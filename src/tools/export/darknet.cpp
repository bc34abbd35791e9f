#include "lockstep/tasks/darknet.hpp"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "lockstep/importers/importer.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

namespace darknet = tasks::darknet;

/// The recipe that a cfg stands for.
config::Recipe read_back(const std::string& cfg) {
  const auto importer =
      std::ranges::find(importers::all_importers(), "Darknet", &importers::Importer::peer);
  return run::resolve_recipe(importer->translate({.path = "the cfg", .text = cfg}, {}).settings,
                             {config::parse_override("task=detect")});
}

/// Whether a difference in `key` changes what the model learns or finds.
bool matters(const std::string& key, const config::Recipe& recipe,
             const darknet::Network& network) {
  // Keys that belong to the job, or that the cfg has in other words.
  constexpr std::array kElsewhere{
      "checkpoint_every", "data.",  "eval",      "image.mean",     "image.std", "lanes",
      "loss.smoothing",   "model.", "precision", "schedule.gamma", "seed",      "tuned_for."};
  if (std::ranges::any_of(kElsewhere, [&](const char* start) { return key.starts_with(start); })) {
    return false;
  }
  const bool warms = std::ranges::any_of(
      std::array{"schedule.warmup_steps", "schedule.warmup_epochs", "schedule.warmup_fraction"},
      [&](const char* length) { return recipe.has(length) && recipe.number(length) > 0; });
  if (key == "schedule.warmup_kind") return warms;
  if (key == "schedule.form") return warms && recipe.text("schedule.kind") != "constant";
  if (key == "augment.form") {
    return recipe.number("augment.multiscale") != 1 || recipe.number("augment.zoom") != 1;
  }
  if (key == "loss.overlap_gain") {
    return std::ranges::any_of(
        network.heads(), [&](Index layer) { return network.layers[layer].head.iou_loss != "mse"; });
  }
  return true;
}

/// The settings that come out otherwise when `cfg` is read, as `key=value`.
std::vector<std::string> unsaid(const config::Recipe& recipe, const darknet::Network& network,
                                const std::string& cfg) {
  const config::Recipe read = read_back(cfg);
  std::vector<std::string> settings;
  for (const std::string& key : differing_keys(recipe, read)) {
    if (recipe.has(key) && matters(key, recipe, network)) {
      settings.push_back(fmt::format("{}={}", key, recipe.spelling(key)));
    }
  }
  // Left unset, these follow weight_decay, and in Darknet's SGD they are 0.
  for (const char* key : {"optimizer.bias_decay", "optimizer.norm_decay"}) {
    if (recipe.has(key) || !read.has(key) || recipe.number("optimizer.weight_decay") == 0) continue;
    settings.push_back(fmt::format("{}={}", key, recipe.text("optimizer.weight_decay")));
  }
  return settings;
}

}  // namespace

Files darknet_files(const Model& model, const std::filesystem::path& out, run::Log& log) {
  const config::Recipe& recipe = *model.recipe;
  std::string comments;
  const auto remark = [&](const std::string& text) {
    log.warn("{}", text);
    comments += "# " + text + '\n';
  };
  if (recipe.numbers("image.mean") != std::vector<double>(3, 0) ||
      recipe.numbers("image.std") != std::vector<double>(3, 1)) {
    remark("A cfg cannot say image.mean and image.std: whoever runs it must apply them.");
  }
  const darknet::Network network = darknet::network_of(recipe, std::ssize(model.classes.names));
  const std::string cfg = darknet::cfg_text(network, recipe);
  if (const std::vector<std::string> settings = unsaid(recipe, network, cfg); !settings.empty()) {
    remark(fmt::format("The cfg leaves out these settings, so Darknet will not follow them: {}.",
                       fmt::join(settings, ", ")));
  }
  const auto beside = [&](const char* ending) {
    return std::filesystem::path(out).replace_extension(ending);
  };
  return {
      {out, darknet::weights_bytes(network, model.tensors, model.step * recipe.integer("batch"))},
      {beside(".cfg"), comments + cfg},
      {beside(".names"), class_list(model.classes)}};
}

}  // namespace lockstep::tools::exporting
