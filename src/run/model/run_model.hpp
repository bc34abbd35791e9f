#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/run/log.hpp"
#include "lockstep/store/checkpoint.hpp"

// Which of its checkpoints a run stands for, where a model is asked for.
namespace lockstep::run {

/// Whether `path` is a folder with a checkpoint.
bool holds_checkpoint(const std::filesystem::path& path);

/// A run's best checkpoint, or its last if it has no best. `path` itself if that is a file.
std::filesystem::path model_file(const std::filesystem::path& path);

/// Reads the `model_file` of `path`, and logs which it is. Throws BadInput for a checkpoint that
/// its run diverged from.
store::Checkpoint read_model_file(const std::filesystem::path& path, Log& log);

/// A line each for the best and the last checkpoint of `run`, whose history is `last`.
std::string describe_models(const std::filesystem::path& run, const store::History& last);

}  // namespace lockstep::run
