#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/model/model_size.hpp"

namespace lockstep::run {

/// What one host needs memory for, in bytes.
struct MemoryNeeds {
  /// The models of ranks that compute on the CPU.
  std::size_t models = 0;
  /// What comes and goes: checkpoints, evaluations and the loaders' batches.
  std::size_t passing = 0;
  /// The dataset's shards, which the kernel keeps in memory if it can.
  std::size_t shards = 0;
};

/// Half of what `needs` leave of `spare`; or what was `asked` for, as far as it leaves the models
/// their memory.
std::size_t image_cache_size(std::optional<std::size_t> asked, std::size_t spare,
                             const MemoryNeeds& needs);

/// Collective. Gives the training images a cache that each host's ranks share, and says how large.
void start_image_cache(const Job& job, const data::Dataset& dataset, const Hardware& hardware,
                       const ModelSize& model);
/// Collective. Starts the image cache for a job in which no model runs.
void start_image_cache(const Job& job, const data::Dataset& dataset);

/// Logs what the image cache holds, and its hit rate on this rank.
void report_image_cache(const Job& job, const data::Dataset& dataset);

}  // namespace lockstep::run
