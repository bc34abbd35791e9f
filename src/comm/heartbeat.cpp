#include "comm/heartbeat.hpp"

// MPI's return values are ignored here: a message that fails is a rank that is not heard from.

namespace lockstep::comm {

Heartbeat::Heartbeat(MPI_Comm world, const RankStatus& own) {
  int size = 0;
  MPI_Comm_dup(world, &communicator_);
  MPI_Comm_size(communicator_, &size);
  const Beat mine = pack(own, false);
  std::vector<Beat> all(size);
  MPI_Allgather(&mine, sizeof(Beat), MPI_BYTE, all.data(), sizeof(Beat), MPI_BYTE, communicator_);
  for (int rank = 0; rank < size; ++rank) {
    if ((rank == 0) != (own.rank == 0)) heard_.push_back(unpack(all[rank], rank));
  }
  outgoing_.resize(heard_.size());
}

Heartbeat::Beat Heartbeat::pack(const RankStatus& status, bool stop) {
  Beat beat{.idle = status.idle, .waiting = status.waiting, .stop = stop};
  status.host.copy(beat.host.data(), beat.host.size() - 1);
  status.phase.copy(beat.phase.data(), beat.phase.size() - 1);
  return beat;
}

RankStatus Heartbeat::unpack(const Beat& beat, int rank) {
  return {rank, beat.host.data(), beat.phase.data(), beat.waiting, beat.idle};
}

bool Heartbeat::beat(const RankStatus& own, bool stop, double seconds) {
  for (std::size_t i = 0; i < heard_.size(); ++i) {
    heard_[i].silent += seconds;
    auto& [beat, request] = outgoing_[i];
    int sent = 0;
    MPI_Test(&request, &sent, MPI_STATUS_IGNORE);
    if (sent == 0) continue;
    beat = pack(own, stop);
    MPI_Isend(&beat, sizeof(Beat), MPI_BYTE, heard_[i].rank, 0, communicator_, &request);
  }
  return listen();
}

bool Heartbeat::listen() {
  // Each probe drives MPI a little, and Open MPI looks at its sockets only on some of them.
  constexpr int kProbes = 32;
  bool stop = false;
  for (int misses = 0; misses < kProbes;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, 0, communicator_, &found, &message, &status);
    misses = found == 0 ? misses + 1 : 0;
    if (found == 0) continue;
    // So small a message has arrived whole once it can be seen.
    Beat beat;
    MPI_Mrecv(&beat, sizeof(Beat), MPI_BYTE, &message, MPI_STATUS_IGNORE);
    heard_.at(status.MPI_SOURCE - heard_.front().rank) = unpack(beat, status.MPI_SOURCE);
    stop = stop || beat.stop;
  }
  return stop;
}

}  // namespace lockstep::comm
