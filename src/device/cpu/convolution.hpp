#pragma once

#include <memory>
#include <string>

#include "lockstep/device/convolution.hpp"

namespace lockstep::device::cpu {

/// oneDNN's sums change with its thread count, so the threads share out pieces of lanes, each a
/// single-threaded call. 16-bit operands are widened, and the result is rounded once.
std::shared_ptr<const ConvKernel> make_convolution(const ConvProblem& problem, int threads);

std::string onednn_version();
/// The instruction set that oneDNN dispatches to, on which its results depend.
std::string onednn_instruction_set();

}  // namespace lockstep::device::cpu
