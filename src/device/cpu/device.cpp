#include "lockstep/device/device.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

#include <sys/mman.h>

#include "lockstep/base/error.hpp"
#include "lockstep/device/cpu/host_memory.hpp"

#include "device/cpu/convolution.hpp"
#include "device/kernel_cache.hpp"

namespace lockstep::device {
namespace {

class OrderedProgram final : public Program {
 public:
  OrderedProgram(std::vector<Launch> launches, const Queue& queue)
      : launches_(std::move(launches)), queue_(queue) {}

  void run() override {
    for (const Launch& launch : launches_) launch.run(queue_);
  }

 private:
  std::vector<Launch> launches_;
  Queue queue_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const CpuOptions& options)
      : options_(options),
        info_{.backend = Backend::cpu,
              .model = "CPU with " + cpu::onednn_instruction_set(),
              .libraries = {{"oneDNN", cpu::onednn_version()}},
              .native_dtype = DType::f32,
              .dtypes = {DType::f32, DType::bf16, DType::f16}} {}

  const DeviceInfo& info() const override { return info_; }

  std::size_t free_bytes(int ranks_on_host) override {
    // A tenth is left for the loader and for a checkpoint on its way to the disk.
    return cpu::available_host_memory() / ranks_on_host / 10 * 9;
  }

  Memory allocate(std::size_t bytes) override {
    // Huge pages, where the system offers them, spare the TLB on passes over large tensors.
    constexpr std::size_t kHugePage = std::size_t{2} << 20U;
    const std::size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
    const std::size_t size = (bytes / alignment + 1) * alignment;
    Memory memory(static_cast<std::byte*>(std::aligned_alloc(alignment, size)),
                  [](std::byte* address) { std::free(address); });
    if (!memory) throw Failure("out of host memory: {} MiB more are needed", size >> 20U);
    if (alignment == kHugePage) madvise(memory.get(), size, MADV_HUGEPAGE);
    std::memset(memory.get(), 0, size);
    return memory;
  }

  void upload(void* target, std::span<const std::byte> source) override {
    std::memcpy(target, source.data(), source.size());
  }
  void download(std::span<std::byte> target, const void* source) override {
    std::memcpy(target.data(), source, target.size());
  }

  // Work is done by the time that a call returns, so there is never anything to wait for.
  void synchronize() override {}
  void while_waiting(std::function<void()> /*poll*/) override {}

  Queue queue() override { return {.kind = Queue::Kind::cpu, .threads = options_.threads}; }

  std::shared_ptr<const ConvKernel> convolution(const ConvProblem& problem) override {
    if (!convolutions_.contains(problem)) forget_unused(convolutions_);
    auto& kernel = convolutions_[problem];
    if (!kernel) kernel = cpu::make_convolution(problem, options_.threads);
    return kernel;
  }

  std::unique_ptr<Program> compile(std::vector<Launch> launches) override {
    return std::make_unique<OrderedProgram>(std::move(launches), queue());
  }

 private:
  CpuOptions options_;
  DeviceInfo info_;
  std::map<ConvProblem, std::shared_ptr<const ConvKernel>> convolutions_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(const CpuOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace lockstep::device
