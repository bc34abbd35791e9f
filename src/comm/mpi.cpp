#include "comm/mpi.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "lockstep/base/activity.hpp"

// Operations and waiting. Starting and ending are in mpi_lifetime.cpp.

namespace lockstep::comm {
namespace {

// A rank that has failed may have done its part of the operation in progress. Letting that finish
// lets this rank come upon the same error, which is then reported as everybody's.
constexpr auto kGrace = std::chrono::milliseconds(500);

// MPI moves a long message only while both ends poll, and shows no progress until it is complete.
// In pieces it does, which keeps `wait` from falling asleep in the middle.
std::size_t piece_size(std::size_t bytes) {
  return std::max(std::size_t{256} << 10, bytes / 256);
}

// Copies what `rank` sends to itself.
void exchange_with_self(int rank, std::span<const Send> sends, std::span<const Receive> receives) {
  const auto is_own = [&](const auto& transfer) { return transfer.peer == rank; };
  auto send = std::ranges::find_if(sends, is_own);
  auto receive = std::ranges::find_if(receives, is_own);
  while (send != sends.end() && receive != receives.end() && send->bytes == receive->bytes) {
    if (send->bytes > 0) std::memmove(receive->data, send->data, send->bytes);
    send = std::find_if(send + 1, sends.end(), is_own);
    receive = std::find_if(receive + 1, receives.end(), is_own);
  }
  if (send != sends.end() || receive != receives.end()) {
    throw Failure("what rank {} sends to itself does not match what it receives", rank);
  }
}

}  // namespace

void World::Mpi::exchange(Tag tag, std::span<const Send> sends, std::span<const Receive> receives) {
  std::unique_lock turn(mutex);
  require_alive();
  exchange_with_self(rank, sends, receives);
  const auto post = [&](const auto& transfer, auto* data, auto start, auto new_request) {
    if (transfer.peer == rank) return;
    const std::size_t piece = std::min(piece_size(transfer.bytes), largest_message);
    for (std::size_t done = 0; done < transfer.bytes; done += piece) {
      const auto count = static_cast<int>(std::min(piece, transfer.bytes - done));
      check(start(data + done, count, MPI_BYTE, transfer.peer, static_cast<int>(tag),
                  MPI_COMM_WORLD, new_request()));
    }
  };
  // Sends come first. A receive may at once ask a peer that came earlier for its data, and that
  // peer's request for ours would then queue behind it: the two directions would take turns.
  for (const Send& send : sends) {
    post(send, static_cast<const std::byte*>(send.data), MPI_Isend,
         [&] { return &requests_.emplace_back(MPI_REQUEST_NULL); });
  }
  for (const Receive& receive : receives) {
    post(receive, static_cast<std::byte*>(receive.data), MPI_Irecv,
         [&] { return &*requests_.insert(requests_.begin() + receives_++, MPI_REQUEST_NULL); });
  }
  wait(turn);
}

void World::Mpi::all_gather(Tag tag, std::byte* bytes, std::span<const std::size_t> offsets) {
  sends_.clear();
  gathers_.clear();
  // Each rank starts with its neighbour, so that they do not all send to the same one at once.
  for (int distance = 1; distance < size; ++distance) {
    const int to = (rank + distance) % size;
    const int from = (rank + size - distance) % size;
    sends_.push_back({to, bytes + offsets[rank], offsets[rank + 1] - offsets[rank]});
    gathers_.push_back({from, bytes + offsets[from], offsets[from + 1] - offsets[from]});
  }
  exchange(tag, sends_, gathers_);
}

void World::Mpi::all_reduce(std::span<std::byte> bytes, std::size_t element_size, MPI_Datatype type,
                            MPI_Op operation) {
  std::unique_lock turn(mutex);
  require_alive();
  if (size == 1) return;
  const std::size_t largest = largest_message / element_size * element_size;
  while (!bytes.empty()) {
    const std::span piece = bytes.first(std::min(largest, bytes.size()));
    reduction_.assign(piece.begin(), piece.end());
    check(MPI_Iallreduce(MPI_IN_PLACE, reduction_.data(),
                         static_cast<int>(piece.size() / element_size), type, operation,
                         MPI_COMM_WORLD, &requests_.emplace_back(MPI_REQUEST_NULL)));
    wait(turn);
    std::ranges::copy(reduction_, piece.begin());
    bytes = bytes.subspan(piece.size());
  }
}

void World::Mpi::wait(std::unique_lock<std::timed_mutex>& turn) {
  const Waiting waiting;
  completed_.resize(requests_.size());
  const auto count = static_cast<int>(requests_.size());
  Clock::time_point give_up = Clock::time_point::max();
  Backoff backoff;
  for (int pending = count; pending > 0;) {
    int completed = 0;
    check(
        MPI_Testsome(count, requests_.data(), &completed, completed_.data(), MPI_STATUSES_IGNORE));
    if (completed > 0) {
      pending -= completed;
      backoff.reset();
      note_progress();
      continue;
    }
    if (failures_ && failures_->raised()) give_up = std::min(give_up, Clock::now() + kGrace);
    if (Clock::now() > give_up) throw Error(agree(std::nullopt).error);
    turn.unlock();
    backoff.pause();
    turn.lock();
    // The watchdog has cancelled the receives, which would now pass for complete.
    if (agreed) throw Error(agreed->error);
  }
  requests_.clear();
  receives_ = 0;
}

// After an agreed error the other ranks' buffers are gone, and no transfer may start.
void World::Mpi::require_alive() {
  if (known_agreement() != nullptr) throw Error(agree(std::nullopt).error);
}

const AgreedError* World::Mpi::known_agreement() {
  if (agreed) return &*agreed;
  if (!failures_ || !failures_->raised()) return nullptr;
  const std::optional<AgreedError>& told = failures_->agreed();
  return told ? &*told : nullptr;
}

void World::Mpi::poll() {
  const std::scoped_lock turn(mutex);
  if (agreed || (failures_ && failures_->raised())) throw Error(agree(std::nullopt).error);
}

void World::Mpi::check(int result) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Error(agree(Failure("an exchange between ranks failed: {}", text.data())).error);
}

bool World::Mpi::speaks() {
  const std::scoped_lock turn(mutex);
  return rank == (agreed ? agreed->speaker : 0) &&
         (!watchdog_ || watchdog_->leave_speaking_to_caller());
}

const AgreedError& World::Mpi::settle(std::optional<Error> own) {
  const std::scoped_lock turn(mutex);
  return agree(std::move(own));
}

const AgreedError& World::Mpi::agree(std::optional<Error> own, bool names_culprit) {
  if (agreed) return *agreed;
  const Report report{std::move(own), host, !leaving_, names_culprit};
  if (!failures_) return agreed.emplace(agree_on_error({{rank, report}}, size));

  // A rank reports only once its receives have ended. So when all have reported, nothing writes to
  // a receive buffer or asks for a send buffer any more.
  for (MPI_Request& request : std::span(requests_).first(receives_)) {
    if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
  }
  const auto receives_ended = [&] {
    int ended = 0;
    MPI_Testall(static_cast<int>(receives_), requests_.data(), &ended, MPI_STATUSES_IGNORE);
    return ended != 0;
  };
  return agreed.emplace(failures_->settle(report, receives_ended, patience));
}

}  // namespace lockstep::comm
