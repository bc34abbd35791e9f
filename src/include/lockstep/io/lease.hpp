#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

// Who is using a folder, where locks may not work. A job says so by an empty file in the folder,
// which is named after its host and process.

namespace lockstep::io {

struct LeaseOptions {
  /// A lease from another host that has not been renewed for this long is a dead job's.
  std::chrono::milliseconds expiry{60'000};
  /// How long a job on this host gets to end: ranks outlive a killed mpirun by a moment.
  std::chrono::milliseconds grace{3'000};
  /// Whether to wait until a live job is done, rather than be refused.
  bool queue = false;
  /// Gets a sentence for the user when a long wait begins.
  std::function<void(const std::string&)> tell;
  /// Called often during a wait. It may throw to end the wait.
  std::function<void()> poll;
};

/// The sole right to write in a folder.
///
/// A job makes its file, and holds the lease if it then sees no other. It removes the files of dead
/// jobs; so a job whose file has gone has lost its lease. A thread renews the file.
class FolderLease {
 public:
  /// Throws BadInput if a live job holds the folder, which must exist.
  explicit FolderLease(const std::filesystem::path& folder, const LeaseOptions& options = {});
  ~FolderLease();
  FolderLease(const FolderLease&) = delete;
  FolderLease& operator=(const FolderLease&) = delete;

  /// Shows other hosts that this job lives. False if the lease is lost.
  bool renew() const;
  /// Renews the lease, and throws a Failure if it is lost.
  void require() const;

 private:
  std::filesystem::path file_;
  std::jthread renewing_;
};

/// Shows `live_holder` that this process reads `folder`, until it ends. Any number may. The mark is
/// not renewed, and a folder that cannot be written gets none.
void mark_in_use(const std::filesystem::path& folder);

/// "process 12 on node7", if a job that seems alive has leased or marked the folder. It neither
/// waits nor writes, so it judges another host's file by this host's clock.
std::optional<std::string> live_holder(const std::filesystem::path& folder,
                                       std::chrono::milliseconds expiry = LeaseOptions().expiry);

/// Whether `name` is that of a lease's or a mark's file.
bool is_lease_name(std::string_view name);

}  // namespace lockstep::io
