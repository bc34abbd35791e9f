#include "lockstep/comm/transport.hpp"

#include <array>
#include <cstring>
#include <vector>

#include "lockstep/comm/versions.hpp"

#include "comm/mpi.hpp"
#include "comm/nccl.hpp"

namespace lockstep::comm {
namespace {

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find_first_of(",\n"));
}

Tag tag_of(Channel channel) {
  return channel == Channel::statistics ? Tag::statistics : Tag::gradients;
}

bool runs(const device::Queue& queue) {
  return queue.kind != device::Queue::Kind::trace;
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(World::Mpi& mpi) : mpi_(&mpi), offsets_(mpi.size + 1) {}

  void all_gather(const device::Queue& queue, Channel channel, const void* send, void* receive,
                  std::size_t bytes) override {
    if (!runs(queue) || bytes == 0) return;
    for (std::size_t rank = 0; rank < offsets_.size(); ++rank) offsets_[rank] = rank * bytes;
    auto* all = static_cast<std::byte*>(receive);
    std::byte* own = all + offsets_[mpi_->rank];
    if (own != send) std::memcpy(own, send, bytes);
    mpi_->all_gather(tag_of(channel), all, offsets_);
  }

  void exchange(const device::Queue& queue, Channel channel, std::span<const Send> sends,
                std::span<const Receive> receives) override {
    if (runs(queue)) mpi_->exchange(tag_of(channel), sends, receives);
  }

  void all_reduce(const device::Queue& queue, Channel /*channel*/, void* data, Index count,
                  DType dtype) override {
    if (dtype != DType::f32 && dtype != DType::f64) {
      throw Failure("MPI cannot add {} values", to_string(dtype));
    }
    if (!runs(queue)) return;
    mpi_->all_reduce({static_cast<std::byte*>(data), count * size_of(dtype)}, size_of(dtype),
                     dtype == DType::f32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM);
  }

  bool asynchronous() const override { return false; }

  std::string describe() const override { return mpi_version(); }

 private:
  World::Mpi* mpi_;
  std::vector<std::size_t> offsets_;
};

}  // namespace

std::map<std::string, std::string> library_versions(device::Backend backend) {
  if (backend == device::Backend::cpu) return {{"MPI", mpi_version()}};
  return {{"MPI", mpi_version()}, {"NCCL", nccl_version()}};
}

std::unique_ptr<Transport> connect(World& world, device::Device& device) {
  if (device.info().backend == device::Backend::cuda) return connect_nccl(world, device);
  return std::make_unique<MpiTransport>(world.mpi());
}

}  // namespace lockstep::comm
