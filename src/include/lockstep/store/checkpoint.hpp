#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/store/history.hpp"

namespace lockstep::store {

inline constexpr const char* kCheckpointFile = "checkpoint.h5";
inline constexpr const char* kBestFile = "best.h5";

/// Facts by name.
using Facts = std::map<std::string, std::string>;

/// What a run's bits depend on besides its recipe.
struct Environment {
  std::string dataset_hash;
  std::vector<std::string> class_names;
  /// Build, device model and library versions.
  Facts platform;
  /// As Dataset::class_ids.
  std::vector<std::string> class_ids;
  /// By recipe key, a hash of the weights that the run took from it.
  Facts weights;
  /// A hash of the images that choose best.h5, with their truths. Empty if it was not recorded.
  std::string scored_hash;
};

/// The images that a model has trained on, in its own run and in those that it started from.
struct TrainingImages {
  /// As Split::checksums, but sorted and without repeats.
  std::vector<std::uint64_t> checksums;
  /// False where a checkpoint of Lockstep 0.1.0, which recorded none, has had a part.
  bool complete = true;

  bool recorded() const { return complete || !checksums.empty(); }
};

/// All that a run needs to go on. It holds no time, host or rank count, so equal runs give equal
/// files.
struct Checkpoint {
  History history;
  Environment environment;
  /// The score of the evaluation that best.h5 holds.
  std::optional<double> best_score;
  /// As Trainer::state gives it.
  NamedTensors state;
  TrainingImages training_images;
  /// Those that count towards `patience`.
  Index evaluations_since_best = 0;
  /// The score with the best F1 on validation images, if these very weights were evaluated on some.
  std::optional<double> threshold;

  /// Throws Failure if the state holds a value that is not finite.
  io::Hdf5Writer encode() const;
  /// Throws BadInput for a file that is damaged or no checkpoint.
  static Checkpoint read(const std::filesystem::path& path);
};

/// The latest checkpoint of the run in `folder`. Throws BadInput if there is none.
std::filesystem::path checkpoint_in(const std::filesystem::path& folder);

/// The tensors under `model/`, without that prefix.
NamedTensors model_of(const NamedTensors& state);

/// A hash of the names, shapes and values under `model/`.
std::string fingerprint(const NamedTensors& state);

Facts read_facts(const io::Hdf5Reader& file, const std::string& group);
void write_facts(io::Hdf5Writer& file, const std::string& group, const Facts& facts);

}  // namespace lockstep::store
