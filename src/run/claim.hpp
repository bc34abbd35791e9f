#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/run/log.hpp"

namespace lockstep::run {

struct ClaimTimes {
  /// A claim from another host that has not been renewed for this long is a dead job's.
  std::chrono::milliseconds expiry{60'000};
  /// How long a job on this host gets to end: ranks outlive a killed mpirun by a moment.
  std::chrono::milliseconds grace{3'000};
};

/// The sole right to write in a folder, where locks may not work.
///
/// A job makes an empty file named after its host and process, and holds the claim if it then sees
/// no other. It removes the files of dead jobs; so a job whose file has gone has lost its claim.
class Claim {
 public:
  /// Throws BadInput if a live job holds the folder, which must exist.
  Claim(const std::filesystem::path& folder, Log& log, const ClaimTimes& times = {});
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  /// Shows other hosts that this job lives. False if the claim is lost.
  bool renew() const;

  /// "process 12 on node7", if a job that seems alive holds the folder. It neither waits nor
  /// writes, so it judges another host's claim by this host's clock.
  static std::optional<std::string> live_holder(const std::filesystem::path& folder,
                                                const ClaimTimes& times = {});

 private:
  std::filesystem::path file_;
};

}  // namespace lockstep::run
