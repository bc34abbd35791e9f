#pragma once

#include <string_view>
#include <vector>

#include <nccl.h>

#include "lockstep/comm/transport.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep::comm {

/// Throws a Failure that says what was being done.
void check(ncclResult_t result, std::string_view doing);

/// NCCL's communicators for the two channels. A world of one has none.
class Communicators {
 public:
  /// Collective. From now on the device's waits notice failed ranks and failed links.
  Communicators(World& world, device::Device& device);
  /// Never waits long for other ranks.
  ~Communicators();
  Communicators(const Communicators&) = delete;
  Communicators& operator=(const Communicators&) = delete;

  ncclComm_t operator[](Channel channel) const {
    return channel == Channel::statistics ? communicators_.front() : communicators_.back();
  }
  /// Whether the channels may overlap. If not, they are one communicator.
  bool independent() const { return communicators_.size() != 1; }
  bool shared_gpus() const { return shared_gpus_; }

 private:
  void require_room();
  /// Says whether two communicators can overlap.
  bool prepare_environment();
  ncclComm_t open(int channels);
  void poll() const;

  World& world_;
  device::Device& device_;
  std::vector<ncclComm_t> communicators_;
  bool shared_gpus_ = false;
};

}  // namespace lockstep::comm
