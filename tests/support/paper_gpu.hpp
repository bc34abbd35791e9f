#pragma once

#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/device/device.hpp"

namespace lockstep::testing {

/// Lets a graph be lowered as for a GPU, and notes its convolutions without their fusion. It can
/// run nothing.
class PaperGpu final : public device::Device {
 public:
  const std::set<device::ConvProblem>& problems() const { return problems_; }

  std::shared_ptr<const device::ConvKernel> convolution(const device::ConvProblem& asked) override {
    problems_.insert({asked.pass, asked.shape, asked.dtype, asked.lanes});
    return std::make_shared<NoKernel>();
  }
  const device::DeviceInfo& info() const override { return info_; }
  device::Queue queue() override { return {.kind = device::Queue::Kind::cuda}; }

  std::size_t free_bytes(int /*sharers*/) override { refuse(); }
  device::Memory allocate(std::size_t /*bytes*/) override { refuse(); }
  void upload(void* /*target*/, std::span<const std::byte> /*source*/) override { refuse(); }
  void download(std::span<std::byte> /*target*/, const void* /*source*/) override { refuse(); }
  void synchronize() override { refuse(); }
  void while_waiting(std::function<void()> /*poll*/) override { refuse(); }
  std::unique_ptr<device::Program> compile(std::vector<device::Launch> /*all*/) override {
    refuse();
  }

 private:
  struct NoKernel final : device::ConvKernel {
    std::size_t workspace_bytes() const override { return 0; }
    void run(const device::Queue&, const device::ConvOperands&) const override { refuse(); }
    std::string describe() const override { return "nothing"; }
  };

  [[noreturn]] static void refuse() { throw Failure("a GPU on paper runs nothing"); }

  device::DeviceInfo info_{
      .backend = device::Backend::cuda, .model = "GPU on paper", .fuses_norms = true};
  std::set<device::ConvProblem> problems_;
};

}  // namespace lockstep::testing
