#include "simgpu/core/gpu.hpp"

#include <cuda_runtime_api.h>

#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = kKiB * kKiB;
constexpr TensorCore kHopper{16, 25, -133};
constexpr TensorCore kAmpere{8, 24, -132};

Gpu named(const std::string& model) {
  if (model == "H100") return {"simulated H100", 90, 132, 81000 * kMiB, 227 * kKiB, kHopper};
  if (model == "A100") return {"simulated A100", 80, 108, 40000 * kMiB, 163 * kKiB, kAmpere};
  if (model == "T4") return {"simulated T4", 75, 40, 15000 * kMiB, 64 * kKiB, kAmpere};
  unsupported("SIMGPU_MODEL=" + model + "; there are H100, A100 and T4");
}

Gpu from_settings() {
  Gpu chosen = named(setting("SIMGPU_MODEL", "H100"));
  chosen.count = std::stoi(setting("SIMGPU_COUNT", "1"));
  if (const auto mib = std::stoull(setting("SIMGPU_MEMORY_MIB", "0"))) chosen.memory = mib * kMiB;
  chosen.taken_by_others = std::stoull(setting("SIMGPU_TAKEN_MIB", "0")) * kMiB;
  chosen.driver = std::stoi(setting("SIMGPU_DRIVER_VERSION", text(CUDART_VERSION).c_str()));
  chosen.dry = setting("SIMGPU_DRY", "0") == "1";
  return chosen;
}

}  // namespace

Gpu& gpu() {
  static Gpu chosen = from_settings();
  return chosen;
}

}  // namespace simgpu
