#pragma once

#include <filesystem>

// What a file is, for a command that was given one of the wrong kind.
namespace lockstep::store {

/// What `eval` and `export` write into a run, unless they are given --out.
inline constexpr const char* kEvaluationFile = "eval.h5";
inline constexpr const char* kExportFile = "model.onnx";

/// Whether training has begun in `folder`.
bool holds_run(const std::filesystem::path& folder);

enum class Wanted { recipe, model, weights, dataset, run_file };

/// Throws BadInput if `path` is evidently of a kind that cannot serve as `wanted`. The message says
/// what it is, and where such a file goes.
void refuse_other_kind(const std::filesystem::path& path, Wanted wanted);

}  // namespace lockstep::store
