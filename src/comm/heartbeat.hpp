#pragma once

#include <array>
#include <vector>

#include <mpi.h>

#include "comm/diagnosis.hpp"

namespace lockstep::comm {

/// The ranks' signs of life, over a communicator of their own. Rank 0 hears from all, and all from
/// rank 0, so a job of any size costs each other rank two small messages a beat.
class Heartbeat {
 public:
  /// Collective.
  Heartbeat(MPI_Comm world, const RankStatus& own);

  /// Sends `own`, and takes in what has arrived in the `seconds` since the last call. `stop`
  /// spreads to all ranks: this returns whether another has passed it.
  bool beat(const RankStatus& own, bool stop, double seconds);

  /// The latest status of each rank that this one hears from.
  const std::vector<RankStatus>& heard() const { return heard_; }

 private:
  struct Beat {
    std::array<char, 80> host{};
    std::array<char, 160> phase{};
    double idle = 0;
    bool waiting = false;
    bool stop = false;
  };
  struct Outgoing {
    Beat beat;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static Beat pack(const RankStatus& status, bool stop);
  static RankStatus unpack(const Beat& beat, int rank);
  bool listen();

  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::vector<RankStatus> heard_;
  /// One for each of `heard_`.
  std::vector<Outgoing> outgoing_;
};

}  // namespace lockstep::comm
