#include "lockstep/device/device.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/device/cuda/simulator.hpp"
#include "lockstep/device/kernels/lane_sum.hpp"

#include "device/cuda/cublaslt.hpp"
#include "device/cuda/cudnn.hpp"
#include "device/cuda/kernels/implicit.hpp"
#include "device/cuda/program.hpp"
#include "device/cuda/staging.hpp"
#include "device/cuda/switches.hpp"
#include "device/cuda/tensor_cores.hpp"
#include "device/planning/conv_planner.hpp"
#include "device/versions.hpp"

namespace lockstep::device {
namespace cuda {
namespace {

/// Compute capabilities, as ten times the major number plus the minor.
constexpr int kOldestCapability = CUDART_VERSION >= 13000 ? 75 : 70;
constexpr int kFirstWithBFloat16 = 80;

constexpr std::size_t kMiB = std::size_t{1} << 20U;
/// For the libraries' handles, the captured graphs and kernels that are loaded on first use.
constexpr std::size_t kReserve = 768 * kMiB;
/// More than a process takes by opening a GPU.
constexpr std::size_t kOwnContext = 1536 * kMiB;

struct MemoryUse {
  std::size_t free = 0;
  std::size_t total = 0;
};

MemoryUse memory_use() {
  MemoryUse use;
  check(cudaMemGetInfo(&use.free, &use.total), "asking how much GPU memory is free");
  return use;
}

/// Before the libraries start: they would fail in ways that do not name the cause.
MemoryUse memory_with_room(int gpu) {
  const MemoryUse use = memory_use();
  if (use.free < kReserve) {
    throw Failure(
        "The GPU is full: GPU {} has {} of {} MiB free, and the libraries alone need {}. End what "
        "nvidia-smi shows on it, or choose another with CUDA_VISIBLE_DEVICES.",
        gpu, use.free / kMiB, use.total / kMiB, kReserve / kMiB);
  }
  return use;
}

int capability_of(int gpu) {
  int major = 0;
  int minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu);
  return 10 * major + minor;
}

std::string why_no_gpu(cudaError_t status, int driver) {
  if (driver == 0 || status == cudaErrorStubLibrary) return "this host has no NVIDIA driver";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}, and this build needs {}",
                       cuda_version_text(driver), cuda_version_text(CUDART_VERSION));
  }
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    return "the NVIDIA driver shows this process no GPU (see nvidia-smi and CUDA_VISIBLE_DEVICES)";
  }
  return fmt::format("the NVIDIA driver did not start: {}", cudaGetErrorString(status));
}

bool own_convolutions_wanted() {
  return !turned_off("LOCKSTEP_OWN_CONVOLUTIONS");
}

/// What LOCKSTEP_TILES asks for.
struct TileChoice {
  bool timed = true;
  /// Of every tile, or 0 for any.
  int channels = 0;

  static TileChoice asked() {
    const std::string_view word = setting_of("LOCKSTEP_TILES");
    // The simulated GPU's times mean nothing.
    if (word.empty()) return {.timed = !simulated()};
    if (word == "timed" || word == "first") return {.timed = word == "timed"};
    for (const int channels : kTileChannels) {
      if (word == std::to_string(channels)) return {false, channels};
    }
    throw BadInput("LOCKSTEP_TILES is '{}', and must be timed, first, 128, 64 or 32", word);
  }
};

OwnKernels own_kernels() {
  if (!own_convolutions_wanted()) return nullptr;
  return [channels = TileChoice::asked().channels](const ConvProblem& problem) {
    return tensor_core_kernels(problem, channels);
  };
}

DeviceInfo describe(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "asking about the GPU");
  DeviceInfo info{.backend = Backend::cuda,
                  // Heuristics count multiprocessors, and a MIG instance has fewer than its GPU.
                  .model = fmt::format("{} ({} SMs)", static_cast<const char*>(properties.name),
                                       properties.multiProcessorCount),
                  .libraries = {{"CUDA", cuda_version_text(CUDART_VERSION)},
                                {"cuBLASLt", cublaslt_version()},
                                {"cuDNN", cudnn_version()}},
                  .native_dtype = DType::f16,
                  .dtypes = {DType::f32, DType::f16},
                  .simulated = simulated(),
                  .fuses_norms = own_convolutions_wanted() && !turned_off("LOCKSTEP_FUSION")};
  for (auto& [name, version] : info.libraries) version = marked_if_simulated(version);
  // It changes the bits, so ranks and resumed runs must agree on it.
  if (!own_convolutions_wanted())
    info.libraries["cuDNN"] += ", in place of Lockstep's convolutions";
  if (capability_of(gpu) >= kFirstWithBFloat16) {
    info.native_dtype = DType::bf16;
    info.dtypes.push_back(DType::bf16);
  }
  for (const char byte : properties.uuid.bytes) {
    info.uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return info;
}

/// Memory's deleter has no state, so it finds the streams of the thread's GPU here.
std::weak_ptr<Streams>& current_streams() {
  thread_local std::weak_ptr<Streams> streams;
  return streams;
}

void release(std::byte* address) {
  const auto streams = current_streams().lock();
  if (!streams || streams->settled()) cudaFree(address);
}

class CudaDevice final : public Device {
 public:
  /// `gpu` is the thread's current device.
  explicit CudaDevice(int gpu)
      : info_(describe(gpu)),
        at_start_(memory_with_room(gpu)),
        streams_(std::make_shared<Streams>()),
        staging_(streams_),
        planner_(*this, {own_kernels(), cublaslt_library(streams_), cudnn_library(streams_, info_)},
                 time_kernel, TileChoice::asked().timed) {
    current_streams() = streams_;
    require_kernels(capability_of(gpu));
    require_running_engines();
  }

  ~CudaDevice() override {
    // Kernels and programs may keep the streams for longer than the hook's captures live.
    streams_->settled();
    streams_->while_waiting(nullptr);
    *hooks_ = {};
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;

  const DeviceInfo& info() const override { return info_; }

  Memory allocate(std::size_t bytes) override {
    const std::size_t size = std::max(bytes, kAlignment);
    void* address = nullptr;
    const cudaError_t status = cudaMalloc(&address, size);
    if (status == cudaErrorMemoryAllocation) throw_out_of_memory(size);
    check(status, "allocating");
    Memory memory(static_cast<std::byte*>(address), release);
    check(cudaMemsetAsync(address, 0, size, (*streams_)[Stream::main]), "clearing memory");
    return memory;
  }

  void upload(void* target, std::span<const std::byte> source) override {
    staging_.upload(static_cast<std::byte*>(target), source);
  }
  void download(std::span<std::byte> target, const void* source) override {
    staging_.download(target, static_cast<const std::byte*>(source));
  }
  std::size_t free_bytes(int sharers) override {
    const std::size_t share = memory_use().free / sharers;
    return share - std::min(share, kReserve);
  }
  std::string crowding() const override {
    const std::size_t taken = at_start_.total - at_start_.free;
    if (taken < kOwnContext) return {};
    return fmt::format(
        "The GPU is full: {} of its {} MiB were taken before this job began. End what nvidia-smi "
        "shows on it, or choose another with CUDA_VISIBLE_DEVICES.",
        taken / kMiB, at_start_.total / kMiB);
  }
  void synchronize() override { streams_->wait_for_main(); }
  void while_waiting(std::function<void()> poll) override {
    streams_->while_waiting(std::move(poll));
  }

  void share_decisions(const FirstOfRanks& first) override { hooks_->first = first; }
  void on_slow_launches(const std::function<void(const std::string&)>& tell) override {
    hooks_->tell = tell;
  }
  void finish_replays() override { streams_->finish_replays(); }

  Queue queue() override { return streams_->queue(Stream::main); }

  std::shared_ptr<const ConvKernel> convolution(const ConvProblem& problem) override {
    return planner_.plan(problem);
  }
  std::unique_ptr<Program> compile(std::vector<Launch> launches) override {
    return make_program(streams_, hooks_, std::move(launches));
  }
  std::map<ConvProblem, std::string> references() const override { return planner_.digests(); }
  std::string choices() const override { return to_text(planner_.choices()); }
  void recall(const std::string& choices) override { add_from_text(choices, planner_.choices()); }

 private:
  /// cuDNN still makes plans for a GPU that it has dropped, so only running one tells.
  void require_running_engines() {
    const ConvProblem plain{ConvPass::forward, {1, 8, 8, 16, 16, 3, 3, 1, 1}, info_.native_dtype};
    if (planner_.library_serves(plain)) return;
    throw Failure(
        "cuDNN has no engine that runs on the {}. Install a cuDNN that supports this GPU; a V100 "
        "needs 9.10 or earlier. CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr shows why they fail.",
        info_.model);
  }

  [[noreturn]] void throw_out_of_memory(std::size_t wanted) const {
    cudaGetLastError();
    const auto [free, total] = memory_use();
    throw Failure(
        "The GPU is full: {} MiB more are needed, and {} of {} MiB are free on the {}. Use a "
        "smaller batch or more ranks, or end what else nvidia-smi shows on it.",
        (wanted + kMiB - 1) / kMiB, free / kMiB, total / kMiB, info_.model);
  }

  /// Launches one of our own kernels, which fails in a build for other architectures.
  void require_kernels(int capability) {
    const Memory memory = allocate(2 * sizeof(float));
    auto* numbers = reinterpret_cast<float*>(memory.get());
    try {
      add_lanes(queue(), 1, 1, numbers, numbers + 1, nullptr);
    } catch (const Failure& error) {
      throw Failure("{}; for the {}, build with -DCMAKE_CUDA_ARCHITECTURES={}", error.what(),
                    info_.model, capability);
    }
  }

  DeviceInfo info_;
  MemoryUse at_start_;
  std::shared_ptr<Streams> streams_;
  std::shared_ptr<ReplayHooks> hooks_ = std::make_shared<ReplayHooks>();
  Staging staging_;
  ConvPlanner planner_;
};

}  // namespace
}  // namespace cuda

CudaStatus probe_cuda() {
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status != cudaSuccess || devices == 0) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return {.why_none = cuda::why_no_gpu(status, driver),
            .unused_gpu = driver > 0 && status == cudaErrorInsufficientDriver};
  }
  if (const int capability = cuda::capability_of(0); capability < cuda::kOldestCapability) {
    return {.why_none =
                fmt::format("the GPU is an sm_{}, and a build with CUDA {} needs sm_{}", capability,
                            cuda_version_text(CUDART_VERSION), cuda::kOldestCapability),
            .unused_gpu = true};
  }
  if (const auto fault = library_mismatch(cuda::library_versions())) {
    return {.why_none = *fault, .unused_gpu = true};
  }
  return {.devices = devices};
}

std::unique_ptr<Device> open_cuda(int local_rank) {
  const CudaStatus status = probe_cuda();
  if (status.devices == 0) throw BadInput("cannot use a GPU: {}", status.why_none);
  const int gpu = local_rank % status.devices;
  cuda::check(cudaSetDevice(gpu), fmt::format("opening GPU {}", gpu));
  return std::make_unique<cuda::CudaDevice>(gpu);
}

}  // namespace lockstep::device
