#pragma once

#include <filesystem>

#include "lockstep/run/job.hpp"

namespace lockstep::tools {

struct ExportOptions {
  /// The file to write. Its extension names the format: `.onnx`, `.safetensors`, or `.weights` for
  /// Darknet, with a `.cfg` and a `.names` beside it.
  std::filesystem::path out;
  /// With `.onnx`: also a model folder for the Triton server, unless this is empty.
  std::filesystem::path triton;
  /// Whether to replace a file that has other contents. If not, such a file is BadInput, and
  /// nothing is written.
  bool overwrite = false;
};

/// Collective. `model` is a run, a checkpoint or a recipe that names weights.
void export_model(const run::Job& job, const std::filesystem::path& model,
                  const ExportOptions& options);

}  // namespace lockstep::tools
