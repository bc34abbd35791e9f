#include <algorithm>

#include <fmt/ranges.h>

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

constexpr int kLargestBatch = 16;

/// A string of protobuf's text format, in printable ASCII.
std::string literal(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += byte < ' ' || byte > '~' ? fmt::format("\\{:03o}", byte) : std::string(1, c);
  }
  return '"' + escaped + '"';
}

std::string fields(const Port& port) {
  Shape shape = port.shape;
  if (port.free_size) std::fill(shape.end() - 2, shape.end(), -1);
  return fmt::format("  name: {}\n  data_type: {}\n  dims: [{}]\n", literal(port.name),
                     port.dtype == DType::u8 ? "TYPE_UINT8" : "TYPE_FP32", fmt::join(shape, ", "));
}

}  // namespace

std::string triton_config(const Network& network, const Metadata& metadata,
                          const std::string& labels_file) {
  // Without a name, the model takes its folder's, which can then be changed.
  std::string text = fmt::format(
      "platform: \"onnxruntime_onnx\"\nmax_batch_size: {}\ndynamic_batching {{}}\ninput {{\n{}}}\n",
      kLargestBatch, fields(network.input));
  for (const Port& output : network.outputs) {
    const bool scores_classes = metadata.contains("class_names") && output.shape.size() == 1;
    text += fmt::format(
        "output {{\n{}{}}}\n", fields(output),
        scores_classes ? fmt::format("  label_filename: {}\n", literal(labels_file)) : "");
  }
  for (const auto& [key, value] : metadata) {
    text += fmt::format("parameters {{\n  key: {}\n  value {{ string_value: {} }}\n}}\n",
                        literal(key), literal(value));
  }
  return text;
}

}  // namespace lockstep::tools::exporting
