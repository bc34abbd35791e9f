#pragma once

#include <filesystem>
#include <string>

#include "lockstep/run/job.hpp"
#include "lockstep/run/job/hardware.hpp"

namespace lockstep::run {

/// The file that keeps a device's choices of algorithms from job to job. It only saves time, so a
/// cache that cannot be read or written is no error.
class StoredPlan {
 public:
  /// Collective. Gives the device what earlier jobs on this platform chose.
  StoredPlan(const Job& job, const Hardware& hardware);

  /// Collective. Adds what the ranks have chosen since.
  void update() const;

 private:
  const Job* job_;
  const Hardware* hardware_;
  std::string recalled_;
};

}  // namespace lockstep::run
