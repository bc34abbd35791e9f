#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/device/convolution.hpp"

#include "device/cuda/cudnn_descriptor.hpp"

// Finds cuDNN's engines and makes plans of them. Nothing here runs on a GPU.

namespace lockstep::device::cuda {

/// Tells a descriptor of that type which GPU it is for: by a handle, or by a description of a GPU
/// that the host lacks.
using Target = std::function<void(Descriptor&, cudnnBackendDescriptorType_t)>;

/// The configurations of precompiled, deterministic engines: those that the heuristics rank, and
/// after them the fallbacks.
std::vector<Descriptor> suitable_engines(const ConvProblem& problem, const Target& target);

/// The same engine with the same knobs, for another problem.
Descriptor transplant(const Descriptor& config, const ConvProblem& problem, const Target& target);

/// Throws Refusal if the engine does not fit its problem, or needs too much workspace.
Descriptor execution_plan(const Descriptor& config, const Target& target);

Index engine_number(const Descriptor& config);

/// Throws a Failure with the remedy unless the heuristics serve the commonest of convolutions.
/// A cuDNN that lacks its sub-libraries reports no error: it only offers fewer engines, or none.
void require_engines(const Target& target, DType dtype, const std::string& gpu);

}  // namespace lockstep::device::cuda
