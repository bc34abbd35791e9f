#include <algorithm>
#include <utility>

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

Port port(const std::string& name, const graph::Type& type, bool free_size) {
  Shape shape(type.shape.begin() + 1, type.shape.end());
  if (shape.size() == 3) std::ranges::rotate(shape, shape.end() - 1);
  return {name, type.dtype, shape, free_size};
}

}  // namespace

Network translate(const graph::Graph& graph, const tasks::Exporter& exporter,
                  NamedTensors weights) {
  const graph::Value pixels = graph.inputs().at("pixels");
  Network network{port("images", graph.type(pixels), exporter.free_size)};
  for (const auto& [name, value] : graph.outputs()) {
    network.outputs.push_back(port(name, graph.type(value), exporter.free_size));
  }
  graph::OnnxGraph onnx(graph, std::move(weights));
  onnx.input(pixels, network.input.name);
  if (exporter.blue_first) {
    onnx.define(pixels,
                onnx.add("Gather", {onnx[pixels], onnx.integers({2, 1, 0})}, {{"axis", Index{1}}}));
  }
  network.program = std::move(onnx).translate();
  return network;
}

}  // namespace lockstep::tools::exporting
