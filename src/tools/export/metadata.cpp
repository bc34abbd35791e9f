#include <algorithm>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "lockstep/run/data/image_bits.hpp"

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

using Json = nlohmann::json;

/// Names of files, and so of classes, need not be UTF-8.
std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string text_of(const tasks::Exporter::Settings& settings) {
  Json object = Json::object();
  for (const auto& [key, setting] : settings) {
    object[key] = std::visit([](const auto& value) { return Json(value); }, setting);
  }
  return text_of(object);
}

}  // namespace

Metadata describe(const Model& model, const tasks::Exporter& exporter) {
  tasks::Exporter::Settings preprocess = exporter.preprocess;
  if (model.recipe->has(run::kImageBitsKey))
    preprocess["bits"] = model.recipe->integer(run::kImageBitsKey);
  tasks::Exporter::Settings postprocess = exporter.postprocess;
  if (model.threshold) postprocess[run::kThresholdSetting] = *model.threshold;
  Metadata metadata{{"format_version", "1"},
                    {"task", model.recipe->text("task")},
                    {"fingerprint", model.fingerprint},
                    {"preprocess", text_of(preprocess)},
                    {"postprocess", text_of(postprocess)}};
  if (!exporter.names_classes) return metadata;
  metadata["class_names"] = text_of(Json(model.classes.names));
  if (!model.classes.ids.empty()) {
    metadata["class_ids"] = fmt::format("[{}]", fmt::join(model.classes.ids, ","));
  }
  return metadata;
}

std::string class_list(const run::Classes& classes) {
  std::string lines;
  for (std::string name : classes.names) {
    std::ranges::replace_if(name, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    lines += name + '\n';
  }
  return lines;
}

}  // namespace lockstep::tools::exporting
