#pragma once

#include <memory>

#include "lockstep/comm/lanes.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/store/checkpoint.hpp"

namespace lockstep::run {

/// What this rank runs a recipe on.
struct Hardware {
  comm::Lanes lanes;
  int threads = 1;
  std::unique_ptr<device::Device> device;
  DType precision = DType::f32;
  /// Rank 0's build, device model and libraries.
  store::Facts platform;
  /// Whether lanes add in a fixed order and all ranks have one platform.
  bool exact = true;

  int loader_threads() const;
};

/// Collective. Says what it chose, if the job left that open.
std::unique_ptr<device::Device> open_device(const Job& job, int threads);

comm::Lanes lanes_for(const config::Recipe& recipe, int ranks, int rank);

/// Throws BadInput if the device cannot train in the recipe's precision.
DType choose_precision(const config::Recipe& recipe, const device::DeviceInfo& info);

/// Collective. Says what it chose, and warns of what will be slow or not exact. `lanes`, if given,
/// are those of another job than this one.
Hardware choose_hardware(const Job& job, const config::Recipe& recipe,
                         const std::optional<comm::Lanes>& lanes = std::nullopt);

/// Collective, once the ranks have planned. Refuses an exact job whose ranks' libraries have chosen
/// different references for one convolution.
void require_same_references(const Job& job, const Hardware& hardware);

/// Collective. The platform, and who runs what where.
store::Facts provenance(const Job& job, const Hardware& hardware);

}  // namespace lockstep::run
