#include "lockstep/comm/world.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "comm/mpi.hpp"

namespace lockstep::comm {
namespace {

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

World::World(const WorldOptions& options) : mpi_(std::make_unique<Mpi>(options)) {}
World::~World() = default;

int World::rank() const {
  return mpi_->rank;
}

int World::size() const {
  return mpi_->size;
}

int World::local_rank() const {
  return mpi_->local_rank;
}

int World::local_size() const {
  return mpi_->local_size;
}

const std::string& World::host() const {
  return mpi_->host;
}

int World::cores() const {
  return mpi_->cores;
}

void World::barrier() {
  any(false);
}

bool World::any(bool flag) {
  int value = flag ? 1 : 0;
  mpi_->all_reduce(bytes_of(value), sizeof(value), MPI_INT, MPI_MAX);
  return value != 0;
}

// A binomial tree, in which a rank's parent is its number without the highest bit.
void World::broadcast(std::span<std::byte> bytes) {
  const auto highest_bit = static_cast<int>(std::bit_floor(static_cast<unsigned>(rank())));
  if (!is_root()) {
    const Receive from_parent{rank() - highest_bit, bytes.data(), bytes.size()};
    mpi_->exchange(Tag::world, {}, {&from_parent, 1});
  }
  std::vector<Send> to_children;
  for (int bit = std::max(1, 2 * highest_bit); rank() + bit < size(); bit *= 2) {
    to_children.push_back({rank() + bit, bytes.data(), bytes.size()});
  }
  mpi_->exchange(Tag::world, to_children, {});
}

std::string World::broadcast(std::string text) {
  std::size_t length = text.size();
  broadcast(bytes_of(length));
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

void World::all_gather(std::span<std::byte> bytes, std::span<const std::size_t> offsets) {
  if (std::ssize(offsets) != size() + 1 || !std::ranges::is_sorted(offsets) ||
      offsets.back() > bytes.size()) {
    throw Failure("{} offsets do not cut {} bytes into parts for {} ranks", offsets.size(),
                  bytes.size(), size());
  }
  mpi_->all_gather(Tag::world, bytes.data(), offsets);
}

std::vector<std::string> World::all_gather(const std::string& text) {
  std::vector<std::size_t> lengths(size());
  std::vector<std::size_t> offsets(size() + 1);
  for (int r = 0; r <= size(); ++r) offsets[r] = r * sizeof(std::size_t);
  lengths[rank()] = text.size();
  all_gather(std::as_writable_bytes(std::span(lengths)), offsets);

  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  std::string joined(offsets.back(), '\0');
  joined.replace(offsets[rank()], text.size(), text);
  all_gather(std::as_writable_bytes(std::span(joined)), offsets);

  std::vector<std::string> texts(size());
  for (int r = 0; r < size(); ++r) texts[r] = joined.substr(offsets[r], lengths[r]);
  return texts;
}

std::string World::on_root(const std::function<std::string()>& work) {
  std::string result;
  bool failed = false;
  if (is_root()) {
    try {
      result = work();
    } catch (const std::exception& error) {
      failed = true;
      result = encode(to_error(error));
    }
  }
  broadcast(bytes_of(failed));
  result = broadcast(std::move(result));
  if (!failed) return result;
  // The same type everywhere, so that all ranks take the same handler.
  const Error error = decode_error(result);
  if (error.code() == ExitCode::bad_input) throw BadInput("{}", error.what());
  if (error.code() == ExitCode::failure) throw Failure("{}", error.what());
  throw Error(error);
}

void World::poll() {
  mpi_->poll();
  if (check_) check_();
}

void World::on_poll(std::function<void()> check) {
  check_ = std::move(check);
}

Error World::fail(const std::exception& error) {
  return mpi_->settle(to_error(error)).error;
}

bool World::speaks() const {
  return mpi_->speaks();
}

}  // namespace lockstep::comm
