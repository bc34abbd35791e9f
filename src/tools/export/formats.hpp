#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/graph/onnx.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/run/model/model_classes.hpp"
#include "lockstep/tasks/exporter.hpp"

namespace lockstep::tools::exporting {

/// Contents by path.
using Files = std::map<std::filesystem::path, std::string>;
using Metadata = std::map<std::string, std::string>;

struct Model {
  const config::Recipe* recipe = nullptr;
  run::Classes classes;
  /// As a checkpoint holds them.
  NamedTensors tensors;
  std::string fingerprint;
  Index step = 0;
  std::optional<double> threshold;
};

/// An input or an output of an ONNX file.
struct Port {
  std::string name;
  DType dtype = DType::f32;
  /// Without the batch.
  Shape shape;
  /// Whether the last two dimensions are free.
  bool free_size = false;
};

struct Network {
  Port input;
  std::vector<Port> outputs;
  graph::OnnxProgram program;
};

/// `graph` holds a task's predictions.
Network translate(const graph::Graph& graph, const tasks::Exporter& exporter, NamedTensors weights);

Metadata describe(const Model& model, const tasks::Exporter& exporter);
/// The class names, one on each line.
std::string class_list(const run::Classes& classes);

/// Whether `out` is named for a config.json, and one can make timm compute what the model does.
/// Throws BadInput if none can, and another lies there.
bool gets_timm_config(const Model& model, const std::filesystem::path& out, run::Log& log);
/// Changes a ViT's tensors so that timm computes the same with them, and returns the recipe that
/// they then have. Unless it is `for_config`, only the positions change.
std::optional<config::Recipe> fit_to_timm(Model& model, bool for_config, run::Log& log);
/// The config.json of a classifier on a ViT or a ConvNeXt.
std::string timm_config(const Model& model);

std::string onnx_bytes(const Network& network, const Metadata& metadata);
Files darknet_files(const Model& model, const std::filesystem::path& out, run::Log& log);
/// The configuration of a Triton model folder. The first output is given `labels_file` if it scores
/// classes.
std::string triton_config(const Network& network, const Metadata& metadata,
                          const std::string& labels_file);

}  // namespace lockstep::tools::exporting
