#include <algorithm>
#include <cstdint>
#include <utility>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "tools/export/formats.hpp"

// What is written as JSON: the metadata, and the header of a safetensors file.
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
  Metadata metadata{{"format_version", "1"},
                    {"task", model.recipe->text("task")},
                    {"fingerprint", model.fingerprint},
                    {"preprocess", text_of(exporter.preprocess)},
                    {"postprocess", text_of(exporter.postprocess)}};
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

std::string safetensors_bytes(const NamedTensors& tensors, const Metadata& metadata) {
  Json entries{{"__metadata__", metadata}};
  std::size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t begin = std::exchange(end, end + tensor.bytes.size());
    entries[name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string header = text_of(entries);
  // Readers map the file, so the tensors must be aligned.
  const std::uint64_t length = round_up(std::ssize(header), sizeof(length));
  header.resize(length, ' ');
  std::string bytes = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header;
  bytes.reserve(bytes.size() + end);
  for (const auto& [name, tensor] : tensors) {
    bytes.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  return bytes;
}

}  // namespace lockstep::tools::exporting
