#pragma once

#include <filesystem>
#include <string>

#include "lockstep/run/job.hpp"
#include "lockstep/run/trainer.hpp"

namespace lockstep::run {

inline constexpr std::string_view kNoWeights = "none";

/// A value of `model.weights` that means the same from any folder. Paths are relative to `base`.
std::string locate_weights(const std::string& value, const std::filesystem::path& base);

/// Whether the name is that of an HDF5 file.
bool names_checkpoint(const std::filesystem::path& path);

/// The file that a located `model.weights` names, downloaded if need be. Not collective.
std::filesystem::path weights_file(const std::string& source, Log& log);
/// Its tensors.
NamedTensors read_weights(const std::string& source, Log& log);

/// Gives all ranks rank 0's tensors.
void broadcast(comm::World& world, NamedTensors& tensors);

/// Collective. Rank 0 alone reads or downloads what a located `model.weights` names.
void load_weights(const Job& job, const std::string& source, Trainer& trainer, bool whole = false);

/// Collective. Gives the variables below `teacher.` the model of `distill.teacher`, if the recipe
/// has such a teacher.
void load_teacher(const Job& job, const config::Recipe& recipe, Trainer& trainer);

/// Downloads what those two would, and says where it lies. Call it on one rank.
void cache_weights(const config::Recipe& recipe, Log& log);

}  // namespace lockstep::run
