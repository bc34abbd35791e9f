#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/store/checkpoint.hpp"

namespace lockstep::run {

inline constexpr std::string_view kNoWeights = "none";
inline constexpr const char* kWeightsKey = "model.weights";
inline constexpr const char* kTeacherKey = "distill.teacher";
/// Where an export's `postprocess` has the model's threshold.
inline constexpr const char* kThresholdSetting = "score_threshold";

struct Classes {
  std::vector<std::string> names;
  /// As Dataset::class_ids: JSON text, or empty.
  std::vector<std::string> ids;
};

/// A weights file, with what it says of itself.
struct Weights {
  std::filesystem::path file;
  NamedTensors tensors;
  /// The classes that the file records, or else those of the .names file that is named after it.
  /// May be empty.
  Classes classes;
  /// The .names file that `classes` are from, if they are from one.
  std::string class_list;
  /// As `structure_of` gives it, if Lockstep wrote the file.
  std::optional<store::Facts> structure;
  /// On rank 0, the checkpoint that the weights are from, without its tensors.
  std::optional<store::Checkpoint> run;
  /// The `image.bits` that they were trained with; 0 if the file records none.
  int image_bits = 0;
  /// As Checkpoint::threshold, if the file records one.
  std::optional<double> threshold;

  /// A hash of the tensors and class names, which does not depend on where the file lies.
  std::string hash() const;
};

/// A value of `model.weights` that means the same from any folder. Paths are relative to `base`.
std::string locate_weights(const std::string& value, const std::filesystem::path& base);

/// Whether the name is that of an HDF5 file.
bool names_checkpoint(const std::filesystem::path& path);

/// Whether the recipe takes weights from `key`, which is kWeightsKey or kTeacherKey.
bool takes_weights(const config::Recipe& recipe, const std::string& key);

/// The weights that the recipe's `key` names, downloaded if need be. Not collective.
Weights read_weights(const config::Recipe& recipe, const std::string& key, Log& log);
/// Collective. As `read_weights`, on all ranks; rank 0 alone reads the file.
Weights share_weights(const Job& job, const config::Recipe& recipe, const std::string& key);

/// The lines of a file that are not blank.
std::vector<std::string> read_class_list(const std::filesystem::path& file);

/// Collective. Gives all ranks rank 0's tensors, or its classes.
void broadcast(comm::World& world, NamedTensors& tensors);
void broadcast(comm::World& world, Classes& classes);

/// Downloads the recipe's weights and its teacher, and says where they lie. Call it on one rank.
void cache_weights(const config::Recipe& recipe, Log& log);

}  // namespace lockstep::run
