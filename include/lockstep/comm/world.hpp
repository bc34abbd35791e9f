#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"

namespace lockstep::comm {

struct WorldOptions {
  /// In CIDR notation: the network that MPI and NCCL keep to. Empty to leave the choice to them.
  std::string network;
  /// Seconds without progress after which the watchdog ends the job. 0 for no watchdog.
  double hang_timeout = 0;
  /// Prints the job's last message when the main thread cannot. A watchdog needs it.
  void (*report)(const char* message) = nullptr;
  /// A flag that the watchdog, within a second or so, sets on all ranks once it is set on any.
  std::atomic<bool>* stop = nullptr;
  /// Makes a world of one that leaves MPI untouched, even under a launcher. A process may have
  /// many.
  bool alone = false;
};

/// The ranks of the job, and messages in host memory between them. A process has one, and calls it
/// from one thread. Every wait notices when another rank has failed, and throws that rank's Error.
class World {
 public:
  /// Starts MPI. Without a launcher, this is a world of one. Throws BadInput, before MPI starts,
  /// if this host is not on the network.
  explicit World(const WorldOptions& options = {});
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  int rank() const;
  int size() const;
  bool is_root() const { return rank() == 0; }
  /// The rank's number among the ranks of this host.
  int local_rank() const;
  int local_size() const;
  const std::string& host() const;
  /// This rank's share of the cores in its affinity mask: at least 1.
  int cores() const;

  void barrier();
  /// From rank 0. All ranks pass the same length, which may exceed 2 GiB.
  void broadcast(std::span<std::byte> bytes);
  /// Rank 0's `text`.
  std::string broadcast(std::string text);
  /// Each rank's `text`, in rank order.
  std::vector<std::string> all_gather(const std::string& text);
  /// Completes `bytes`, of which rank r has filled the part from offsets[r] to offsets[r + 1].
  void all_gather(std::span<std::byte> bytes, std::span<const std::size_t> offsets);
  /// Whether `flag` is set on any rank.
  bool any(bool flag);

  /// Runs `work` on rank 0 while the others sleep, and gives all of them its result or its Error.
  std::string on_root(const std::function<std::string()>& work);

  /// Throws if another rank has failed.
  void poll();
  /// Makes `poll` call `check` as well, which may throw to break off long work. Null for none.
  void on_poll(std::function<void()> check);

  /// Ends the job's communication after `error` was caught, on one rank or on many. It wakes the
  /// other ranks, which throw and call this too; all get the same Error back. That is the lowest
  /// failed rank's, named with its host unless every rank had it. Calling again returns the same.
  Error fail(const std::exception& error);

  /// Whether this rank should print what `fail` returned. Rank 0, unless it does not answer.
  bool speaks() const;

  struct Mpi;
  /// For the transports.
  Mpi& mpi() { return *mpi_; }

 private:
  std::unique_ptr<Mpi> mpi_;
  std::function<void()> check_;
};

}  // namespace lockstep::comm
