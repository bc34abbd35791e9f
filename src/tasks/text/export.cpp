#include <fmt/format.h>

#include "lockstep/tasks/pretrained.hpp"

#include "tasks/exporters.hpp"
#include "tasks/text/options.hpp"

namespace lockstep::tasks::text {
namespace {

using namespace std::string_literals;

Exporter::Settings resizing(const SizeRule& rule) {
  Exporter::Settings settings{{"library", "opencv"s}, {"filter", "linear"s}};
  if (const auto size = rule.fixed) {
    settings.insert({{"resize", "stretch"s}, {"size", std::vector{size->height, size->width}}});
    return settings;
  }
  settings.insert({{"resize", "sides"s},
                   {"short_side", rule.short_side},
                   {"max_pixels", rule.max_pixels},
                   {"multiple", kStride}});
  if (rule.long_side) settings["long_side"] = *rule.long_side;
  return settings;
}

Exporter::Settings tracing(const DetectionOptions& options) {
  // In the digits that the recipe gave, and not those of the nearest float.
  const double threshold = std::stod(fmt::format("{}", options.threshold));
  return {{"threshold", threshold},
          {"min_score", options.min_score},
          {"unclip", options.unclip},
          {"max_contours", options.most_contours},
          {"shape", options.polygons ? "polygons"s : "boxes"s},
          {"dilate", options.dilate}};
}

/// More than the modules that any backbone of PytorchOCR has, in the order of its stages.
std::vector<std::string> peer_modules() {
  constexpr int kStages = 4;
  constexpr int kMostBlocks = 36;
  std::vector<std::string> layers{"conv1.", "conv1.0.", "conv1.1.", "conv1.2."};
  std::vector<std::string> modules;
  for (int i = 0; i < kStages * kMostBlocks; ++i) {
    const std::string block = fmt::format("stages.{}.{}.", i / kMostBlocks, i % kMostBlocks);
    for (const char* layer : {"conv0.", "conv1.", "conv2.", "shortcut.conv.", ""}) {
      layers.push_back(block + layer);
    }
    modules.insert(modules.end(), {block + "se.conv1.", block + "se.conv2."});
  }
  for (const std::string& layer : layers) {
    modules.insert(modules.end(), {layer + "conv.", layer + "bn."});
  }
  return modules;
}

/// The inverse of Backbone::variable_name. A MobileNet's stage runs on into the next, whose name
/// then counts.
NamedTensors with_peer_names(NamedTensors ours, const NetworkOptions& options) {
  const std::string prefix = "backbone.";
  std::map<std::string, std::string> theirs;
  for (const std::string& module : peer_modules()) {
    theirs[prefix + options.backbone->variable_name(module)] = prefix + module;
  }
  return renamed(std::move(ours), [&](const std::string& name) {
    const std::size_t leaf = name.rfind('.') + 1;
    const auto module = theirs.find(name.substr(0, leaf));
    return module == theirs.end() ? name : module->second + name.substr(leaf);
  });
}

}  // namespace

std::shared_ptr<const Exporter> exporter(const Options& options) {
  Exporter result{.preprocess = resizing(options.sizes),
                  .postprocess = tracing(options.detection),
                  .blue_first = options.bgr,
                  .free_size = true,
                  .names_classes = false,
                  .peer = "PytorchOCR"};
  result.for_peer = [network = options.network](NamedTensors ours) {
    return with_peer_names(std::move(ours), network);
  };
  return std::make_shared<Exporter>(std::move(result));
}

}  // namespace lockstep::tasks::text
