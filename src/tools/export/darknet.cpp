#include "lockstep/tasks/darknet.hpp"

#include <fmt/ranges.h>

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

namespace darknet = tasks::darknet;

/// The settings of training that cfg_text leaves out.
std::vector<std::string> unsaid(const config::Recipe& recipe) {
  std::vector<std::string> settings;
  const auto note = [&](const std::string& key, bool differs) {
    if (differs) settings.push_back(fmt::format("{}={}", key, recipe.text(key)));
  };
  note("optimizer.kind", recipe.text("optimizer.kind") != "sgd");
  const std::string& schedule = recipe.text("schedule.kind");
  note("schedule.kind",
       schedule == "step" ? !recipe.has("schedule.milestone_steps") : schedule != "constant");
  for (const char* key : {"epochs", "schedule.warmup_epochs", "schedule.warmup_fraction",
                          "ema.decay", "swa.start", "sparsity.strength", "distill.weight"}) {
    note(key, recipe.has(key) && recipe.text(key) != "0");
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
  if (const std::vector<std::string> settings = unsaid(recipe); !settings.empty()) {
    remark(fmt::format("The cfg leaves out these settings, which matter only to training: {}.",
                       fmt::join(settings, ", ")));
  }
  const darknet::Network network = darknet::network_of(recipe, std::ssize(model.classes.names));
  const auto beside = [&](const char* ending) {
    return std::filesystem::path(out).replace_extension(ending);
  };
  return {
      {out, darknet::weights_bytes(network, model.tensors, model.step * recipe.integer("batch"))},
      {beside(".cfg"), comments + darknet::cfg_text(network, recipe)},
      {beside(".names"), class_list(model.classes)}};
}

}  // namespace lockstep::tools::exporting
