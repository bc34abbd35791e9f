// The one call that Lockstep makes to the simulator itself.

#include "lockstep/device/cuda/simulator.hpp"

#include "simgpu/core/regions.hpp"
#include "simgpu/core/streams.hpp"

void simgpu_confine(cudaStream_t stream, const char* launch,
                    const lockstep::device::Region* regions, std::size_t count) {
  using namespace simgpu;
  const auto lock = lock_device();
  confinement() = nullptr;
  launch_name() = launch;
  const auto& capture = stream_of(stream).capture;
  if (count == 0 || (capture && capture->invalid)) return;
  const auto bounds = std::make_shared<const Confinement>(launch, std::span(regions, count));
  const auto hand_over = [bounds](Footprint&) { bounds->hand_over(); };
  submit(stream, make_work("the start of a launch", hand_over, /*counted=*/false));
  confinement() = bounds;
}
