#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <mpi.h>

#include "comm/agreed_error.hpp"
#include "comm/backoff.hpp"

namespace lockstep::comm {

/// How ranks learn that the job has failed and agree on why, over a communicator of their own.
///
/// Each rank sends a Report to all others; any Report tells its receiver to stop and send its own.
/// Rank 0 announces the AgreedError when it has them all. If that takes too long, any rank does.
class FailureChannel {
 public:
  /// Collective.
  explicit FailureChannel(MPI_Comm world);

  /// Takes in what has arrived, and says whether anything ever has.
  bool raised();
  /// The agreed error that `raised` or `settle` has come upon.
  const std::optional<AgreedError>& agreed() const { return agreed_; }

  /// Sends `own` as soon as `ready` allows, and waits for the agreed error for at most `patience`.
  AgreedError settle(const Report& own, const std::function<bool()>& ready,
                     Clock::duration patience);

 private:
  enum class Kind { report, agreed };
  struct Incoming {
    int sender = 0;
    Kind kind = Kind::report;
    std::string text;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void send_to_all(Kind kind, std::string text);
  bool deliver(Incoming& message);
  /// Keeps messages moving until `done` or `deadline`.
  void listen_until(Clock::time_point deadline, const std::function<bool()>& done);

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  // Lists, because MPI holds pointers into the elements.
  std::list<Incoming> incoming_;
  std::list<std::string> outgoing_;
  std::vector<MPI_Request> sends_;
  std::map<int, Report> reports_;
  std::optional<AgreedError> agreed_;
};

}  // namespace lockstep::comm
