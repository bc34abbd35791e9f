#include "support/cuda.hpp"

#include <iostream>
#include <numeric>

#include <gmock/gmock.h>

#include "device/conv_check.hpp"
#include "support/scoped_variable.hpp"
#include "support/throws.hpp"

namespace lockstep::device {
namespace {

using testing::conv_shape;
using testing::ConvCheck;
using ::testing::HasSubstr;
using testing::kPasses;
using ::testing::Not;

class CudaDevice : public testing::CudaTest {
 protected:
  Device& gpu() {
    if (!device_) device_ = open_cuda(0);
    return *device_;
  }

  ConvCheck check(const ConvProblem& problem) {
    return {problem, gpu(), [&](const ConvProblem& some) { return gpu().convolution(some); }};
  }

  /// Each run doubles a number, by way of all three streams. Returns the host's launches.
  int doubles_on_every_run(int runs) {
    // A real GPU must be kept busy for a missing wait to show.
    const Index size = gpu().info().simulated ? 1024 : Index{1} << 22U;
    const Memory memory = gpu().allocate(3 * size * sizeof(float));
    auto* value = reinterpret_cast<float*>(memory.get());
    float* copies = value + size;
    int launched = 0;
    const auto add = [&](Index count, const float* parts, float* sum) {
      return [=, &launched](const Queue& queue) {
        ++launched;
        add_lanes(queue, count, size, parts, sum, nullptr);
      };
    };
    const auto program =
        gpu().compile({{"copy", Stream::side, {}, add(1, value, copies)},
                       {"copy again", Stream::main, {0}, add(1, copies, copies + size)},
                       {"add", Stream::exchange, {0, 1}, add(2, copies, value)}});

    std::vector<float> host(size, 1);
    gpu().upload(value, std::as_bytes(std::span(host)));
    for (int run = 0; run < runs; ++run) program->run();
    gpu().download(std::as_writable_bytes(std::span(host)), value);
    EXPECT_EQ(std::ranges::count(host, std::ldexp(1.0F, runs)), size);
    return launched;
  }

 private:
  std::unique_ptr<Device> device_;
};

TEST(GpuProbe, FindsAGpuOrSaysWhyNot) {
  const CudaStatus status = probe_cuda();
  EXPECT_EQ(status.devices == 0, !status.why_none.empty());
  if (status.devices == 0) {
    EXPECT_THAT([] { open_cuda(0); }, testing::throws_with<BadInput>(status.why_none));
  }
}

TEST_F(CudaDevice, DescribesItself) {
  const DeviceInfo& info = gpu().info();
  EXPECT_EQ(info.backend, Backend::cuda);
  EXPECT_THAT(info.dtypes, ::testing::IsSupersetOf({DType::f32, info.native_dtype}));
  EXPECT_EQ(info.uuid.size(), 32);
  EXPECT_THAT(info.libraries.at("cuDNN"), ::testing::StartsWith("9."));
}

TEST_F(CudaDevice, CopiesMoreThanItsStagingHolds) {
  std::vector<std::uint32_t> sent((std::size_t{70} << 20U) / sizeof(std::uint32_t) + 3);
  std::vector<std::uint32_t> received(sent.size(), 1);
  const Memory memory = gpu().allocate(std::span(sent).size_bytes());
  gpu().download(std::as_writable_bytes(std::span(received)), memory.get());
  EXPECT_TRUE(received == sent) << "new memory holds zeros";

  std::iota(sent.begin(), sent.end(), 0);
  const auto bytes = std::as_bytes(std::span(sent));
  gpu().upload(memory.get(), bytes.first(5));
  gpu().upload(memory.get() + 5, bytes.subspan(5));
  gpu().download(std::as_writable_bytes(std::span(received)), memory.get());
  EXPECT_TRUE(received == sent);
}

TEST_F(CudaDevice, SaysHowMuchMemoryIsMissingAndGoesOn) {
  EXPECT_THAT([&] { gpu().allocate(std::size_t{1} << 42U); },
              testing::throws_with<Failure>("The GPU is full", "4194304 MiB", "free"));
  doubles_on_every_run(1);
}

TEST_F(CudaDevice, TheHookEndsAWait) {
  // Enough to outlast the first millisecond of a wait.
  const std::size_t bytes = std::size_t{gpu().info().simulated ? 4U : 256U} << 20U;
  const Memory memory = gpu().allocate(bytes);
  gpu().while_waiting([] { throw Failure("a peer has failed"); });
  for (int i = 0; i < 500; ++i) fill_bytes(gpu().queue(), memory.get(), std::byte{1}, bytes);
  EXPECT_THAT([&] { gpu().synchronize(); }, testing::throws_with<Failure>("a peer has failed"));
}

TEST_F(CudaDevice, ReplaysAProgramFromItsSecondRun) {
  const testing::ScopedVariable graphs("LOCKSTEP_CUDA_GRAPHS", "1");
  EXPECT_EQ(doubles_on_every_run(7), 2 * 3);
}

TEST_F(CudaDevice, ReplayCanBeTurnedOff) {
  const testing::ScopedVariable graphs("LOCKSTEP_CUDA_GRAPHS", "0");
  EXPECT_EQ(doubles_on_every_run(7), 7 * 3);
}

TEST_F(CudaDevice, AwkwardConvolutionsMatchTheCpuOnAnyNumberOfLanes) {
  Index lanes = 0;
  for (const ConvShape& shape : testing::awkward_shapes()) {
    for (const DType dtype : gpu().info().dtypes) {
      lanes = lanes % 11 + 1;
      for (const ConvPass pass : kPasses) {
        const ConvCheck subject = check({pass, shape, dtype, lanes});
        subject.expect_like_cpu();
        subject.expect_same_bits_lane_by_lane();
      }
    }
  }
}

TEST_F(CudaDevice, ResNetConvolutionsMatchTheCpuAtFullSize) {
  if (gpu().info().simulated) GTEST_SKIP() << "it needs a real GPU's speed and NVIDIA's libraries";
  const DType native = gpu().info().native_dtype;
  for (const auto& [shape, dtype] : {std::pair(conv_shape(4, 128, 128, 64, 16, 3), native),
                                     std::pair(conv_shape(8, 256, 128, 3, 64, 7, 2), native),
                                     std::pair(conv_shape(8, 64, 32, 64, 64), native),
                                     std::pair(conv_shape(8, 64, 32, 64, 64, 3), native),
                                     std::pair(conv_shape(8, 32, 16, 256, 256, 3, 2), native),
                                     std::pair(conv_shape(8, 32, 16, 512, 1024, 1, 2), native),
                                     std::pair(conv_shape(8, 16, 8, 512, 512, 3), native),
                                     std::pair(conv_shape(8, 16, 8, 2048, 512), native),
                                     std::pair(conv_shape(8, 16, 8, 128, 128, 3), DType::f32),
                                     std::pair(conv_shape(8, 1, 1, 2048, 751), DType::f32)}) {
    for (const ConvPass pass : kPasses) {
      const ConvProblem problem{pass, shape, dtype, 8};
      const std::string choice = gpu().convolution(problem)->describe();
      std::cout << to_string(problem) << ": " << choice << '\n';
      EXPECT_THAT(choice, Not(HasSubstr("direct")));
      check({pass, shape, dtype, 1}).expect_like_cpu();
      check(problem).expect_same_bits_lane_by_lane();
    }
  }
}

TEST_F(CudaDevice, WithoutOurOwnKernelsTheLibrariesServeEveryPass) {
  const testing::ScopedVariable own("LOCKSTEP_OWN_CONVOLUTIONS", "0");
  for (const ConvShape& shape : {conv_shape(2, 6, 4, 16, 8), conv_shape(2, 6, 5, 8, 16, 3)}) {
    for (const ConvPass pass : kPasses) {
      const ConvProblem problem{pass, shape, gpu().info().native_dtype, 3};
      EXPECT_THAT(gpu().convolution(problem)->describe(), HasSubstr("cu"));
      const ConvCheck subject = check(problem);
      subject.expect_like_cpu();
      subject.expect_same_bits_lane_by_lane();
    }
  }
}

}  // namespace
}  // namespace lockstep::device
