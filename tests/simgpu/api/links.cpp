#include "simgpu/api/links.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <set>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

constexpr std::size_t kCapacity = std::size_t{1} << 18U;

}  // namespace

/// A rank's pipe to itself also describes the rank.
struct Links::Pipe {
  std::atomic<std::uint64_t> sent, received, place;
  std::atomic<pid_t> process;
  std::atomic<bool> left;
  std::byte ring[kCapacity];
};

Links::Links(const std::string& name, int ranks, int rank, std::uint64_t place)
    : ranks_(ranks), rank_(rank) {
  const std::size_t bytes = sizeof(Pipe) * ranks * ranks;
  const int file = shm_open(name.c_str(), O_CREAT | O_RDWR, 0600);
  if (file < 0 || ftruncate(file, bytes) != 0) unsupported("NCCL without shared memory");
  pipes_ = static_cast<Pipe*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  pipe(rank, rank).place = place;
  pipe(rank, rank).process = getpid();
  for (int peer = 0; peer < ranks; ++peer) {
    while (pipe(peer, peer).process == 0) usleep(1000);
  }
  shm_unlink(name.c_str());
}

Links::~Links() {
  munmap(pipes_, sizeof(Pipe) * ranks_ * ranks_);
}

Links::Pipe& Links::pipe(int from, int to) const {
  return pipes_[from * ranks_ + to];
}

bool Links::places_differ() const {
  std::set<std::uint64_t> places;
  for (int peer = 0; peer < ranks_; ++peer) places.insert(pipe(peer, peer).place);
  return std::ssize(places) == ranks_;
}

std::size_t Links::send(int peer, std::span<const std::byte> bytes) {
  Pipe& out = pipe(rank_, peer);
  const std::size_t at = out.sent % kCapacity;
  const std::size_t count =
      std::min({bytes.size(), kCapacity - (out.sent - out.received), kCapacity - at});
  std::memcpy(out.ring + at, bytes.data(), count);
  out.sent += count;
  return count;
}

std::size_t Links::receive(int peer, std::span<std::byte> bytes) {
  Pipe& in = pipe(peer, rank_);
  const std::size_t at = in.received % kCapacity;
  const std::size_t count = std::min({bytes.size(), in.sent - in.received, kCapacity - at});
  std::memcpy(bytes.data(), in.ring + at, count);
  in.received += count;
  return count;
}

bool Links::delivered(int peer) const {
  return pipe(rank_, peer).received == pipe(rank_, peer).sent;
}

void Links::leave() {
  pipe(rank_, rank_).left = true;
}

bool Links::has_left(int peer) const {
  return pipe(peer, peer).left || (kill(pipe(peer, peer).process, 0) != 0 && errno == ESRCH);
}

}  // namespace simgpu
