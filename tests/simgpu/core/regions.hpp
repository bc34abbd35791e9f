#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/device/device.hpp"

#include "simgpu/core/footprint.hpp"

/// Bounds within an allocation. Lockstep keeps all activations in one, so only its plan knows where
/// a buffer ends, and when its bytes pass to another.
namespace simgpu {

/// What one of Lockstep's launches has declared.
class Confinement {
 public:
  Confinement(std::string launch, std::span<const lockstep::device::Region> regions);

  /// As the launch begins: fills the bytes that a buffer takes over with NaNs, and fails if a
  /// buffer that it reads has not been written.
  void hand_over() const;
  /// Fails if work has touched an allocation with regions, but outside them.
  void require_within(const Footprint& touched) const;

 private:
  std::string launch_;
  std::vector<lockstep::device::Region> regions_;
  Footprint allowed_;
};

/// That of the work which this thread queues now, or null.
std::shared_ptr<const Confinement>& confinement();

}  // namespace simgpu
