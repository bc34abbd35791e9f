#include "lockstep/device/convolution.hpp"

#include <array>

#include <fmt/format.h>

namespace lockstep::device {

std::string to_string(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  const std::array passes{"forward pass", "data gradient", "weight gradient"};
  return fmt::format("{} of a {}x{}/{} convolution from {} to {} channels{}, on {}{}x{}x{} in {}",
                     passes.at(static_cast<std::size_t>(problem.pass)), shape.kernel_height,
                     shape.kernel_width, shape.stride, shape.in_channels, shape.out_channels,
                     shape.groups > 1 ? fmt::format(" in {} groups", shape.groups) : "",
                     problem.lanes > 1 ? fmt::format("{} lanes of ", problem.lanes) : "",
                     shape.samples, shape.height, shape.width, lockstep::to_string(problem.dtype));
}

}  // namespace lockstep::device
