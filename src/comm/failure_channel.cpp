#include "comm/failure_channel.hpp"

#include <utility>

// MPI's return values are ignored here: a message that fails is a rank that does not answer.

namespace lockstep::comm {

using namespace std::chrono_literals;

FailureChannel::FailureChannel(MPI_Comm world) {
  MPI_Comm_dup(world, &communicator_);
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
}

bool FailureChannel::raised() {
  // A probe looks first and takes messages off the wire afterwards, so one miss proves nothing.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator_, &found, &message, &status);
    misses = found == 0 ? misses + 1 : 0;
    if (found == 0) continue;
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    incoming_.push_back(
        {status.MPI_SOURCE, static_cast<Kind>(status.MPI_TAG), std::string(length, '\0')});
    MPI_Imrecv(incoming_.back().text.data(), length, MPI_CHAR, &message, &incoming_.back().request);
  }
  incoming_.remove_if([&](Incoming& message) { return deliver(message); });
  return !reports_.empty() || agreed_;
}

bool FailureChannel::deliver(Incoming& message) {
  int done = 0;
  if (MPI_Test(&message.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) return true;
  if (done == 0) return false;
  if (message.kind == Kind::report) {
    reports_.emplace(message.sender, decode_report(message.text));
  } else if (!agreed_) {
    agreed_ = decode_agreed_error(message.text);
  }
  return true;
}

void FailureChannel::send_to_all(Kind kind, std::string text) {
  const std::string& kept = outgoing_.emplace_back(std::move(text));
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    MPI_Isend(kept.data(), static_cast<int>(kept.size()), MPI_CHAR, peer, static_cast<int>(kind),
              communicator_, &sends_.emplace_back(MPI_REQUEST_NULL));
  }
}

void FailureChannel::listen_until(Clock::time_point deadline, const std::function<bool()>& done) {
  for (const Backoff backoff; Clock::now() < deadline; backoff.pause()) {
    raised();
    if (done()) return;
  }
}

AgreedError FailureChannel::settle(const Report& own, const std::function<bool()>& ready,
                                   Clock::duration patience) {
  const Clock::time_point start = Clock::now();
  listen_until(start + patience / 2, ready);
  reports_.emplace(rank_, own);
  send_to_all(Kind::report, encode(own));

  listen_until(start + patience,
               [&] { return agreed_ || (rank_ == 0 && std::ssize(reports_) == size_); });
  // A rank that comes late may have an agreed error queued right behind the reports.
  listen_until(Clock::now() + 10ms, [&] { return agreed_.has_value(); });
  if (!agreed_) {
    agreed_ = agree_on_error(reports_, size_);
    send_to_all(Kind::agreed, encode(*agreed_));
  }

  listen_until(Clock::now() + 1s, [&] {
    int sent = 0;
    MPI_Testall(static_cast<int>(sends_.size()), sends_.data(), &sent, MPI_STATUSES_IGNORE);
    return sent != 0;
  });
  return *agreed_;
}

}  // namespace lockstep::comm
