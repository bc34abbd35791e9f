#pragma once

#include <filesystem>
#include <string>

#include "lockstep/store/history.hpp"

// Which files in a folder are a run's own. The functions that move files return a sentence for the
// user, or nothing if there were none to move.

namespace lockstep::run {

inline constexpr const char* kRecipeFile = "recipe.yaml";
inline constexpr const char* kLogFile = "log.txt";
inline constexpr const char* kDetectionsFile = "detections.json";

/// checkpoint.h5 and "previous" give checkpoint.previous.h5.
std::filesystem::path variant(std::filesystem::path file, const std::string& word);

/// Throws BadInput unless training may replace whatever has the names of its files. `resumed` is of
/// the checkpoint that it goes on from; null if there is none.
void check_run_files(const std::filesystem::path& folder, const store::History* resumed);

/// Moves the files that the user may have edited, or put there, since the run's last job.
std::string set_aside_edits(const std::filesystem::path& folder, const store::History& start);

/// Moves every file that has a name of a run's, whatever its origin, and writes the recipe of
/// `start` with their permissions.
std::string set_aside_run(const std::filesystem::path& folder, const store::History& start);

/// Copies `checkpoint`, which is of `step`, and the best one beside it into a folder from which the
/// run can go on, and returns that folder.
std::filesystem::path keep_exact_run(const std::filesystem::path& checkpoint, Index step);

/// Copies the best checkpoint, if there is a sound one, to a name that is never overwritten.
std::string keep_best(const std::filesystem::path& folder);

/// Whether `model` names the run in `folder`, or a part of it that training replaces or moves.
bool is_model_of_run(const std::filesystem::path& model, const std::filesystem::path& folder);

}  // namespace lockstep::run
