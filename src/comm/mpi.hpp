#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mpi.h>

#include "lockstep/comm/transport.hpp"
#include "lockstep/comm/world.hpp"

#include "comm/backoff.hpp"
#include "comm/failure_channel.hpp"
#include "comm/watchdog.hpp"

namespace lockstep::comm {

/// Keeps apart the messages of the World and of each Channel.
enum class Tag { world, statistics, gradients, farewell };

/// The job's use of MPI, which a world of one rank does without. Every operation is a set of
/// non-blocking requests, finished by the one loop in `wait`.
///
/// A failure unwinds the stack and frees callers' buffers, so MPI must have let go of them first.
/// Hence callers' memory is only used point to point, where receives can be cancelled, and MPI's
/// collectives, which cannot be, work on memory that is owned here.
struct World::Mpi {
  explicit Mpi(const WorldOptions& options);
  ~Mpi();
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  /// As Transport::exchange, in host memory. Empty transfers are allowed.
  void exchange(Tag tag, std::span<const Send> sends, std::span<const Receive> receives);
  /// As World::all_gather.
  void all_gather(Tag tag, std::byte* bytes, std::span<const std::size_t> offsets);
  /// In place, on elements of `element_size` bytes each.
  void all_reduce(std::span<std::byte> bytes, std::size_t element_size, MPI_Datatype type,
                  MPI_Op operation);

  void poll();
  /// Stops communicating, and agrees with the other ranks on what went wrong.
  const AgreedError& settle(std::optional<Error> own);
  bool speaks();

  /// The main thread and the watchdog take turns at MPI. The operations above lock this mutex;
  /// `agree`, `known_agreement` and any direct call of MPI need it held.
  std::timed_mutex mutex;
  /// As `settle`. With `names_culprit`, `own` is about whichever rank it names.
  const AgreedError& agree(std::optional<Error> own, bool names_culprit = false);
  /// Null until this rank has come to an agreed error, or been told one.
  const AgreedError* known_agreement();

  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  int cores = 1;
  std::string host;
  std::optional<AgreedError> agreed;

  /// Longer transfers are split, since MPI counts in ints.
  std::size_t largest_message = std::size_t{1} << 30;
  /// How long the ranks of a failed job wait for one that does not answer.
  Clock::duration patience = std::chrono::seconds(10);

 private:
  void start_library();
  void meet_host();
  void require_alive();
  void check(int result);
  void wait(std::unique_lock<std::timed_mutex>& turn);
  void leave();

  bool started_ = false;
  std::atomic<bool> leaving_ = false;
  std::optional<FailureChannel> failures_;
  /// The requests of the operation in progress. The first `receives_` of them are receives.
  std::vector<MPI_Request> requests_;
  std::size_t receives_ = 0;
  // Kept between calls, so that a training step allocates nothing.
  std::vector<int> completed_;
  std::vector<Send> sends_;
  std::vector<Receive> gathers_;
  std::vector<std::byte> reduction_;
  std::optional<Watchdog> watchdog_;
};

}  // namespace lockstep::comm
