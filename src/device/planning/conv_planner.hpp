#pragma once

#include <map>
#include <set>
#include <string>

#include "lockstep/device/device.hpp"

#include "device/planning/algorithm.hpp"
#include "device/planning/search.hpp"

namespace lockstep::device {

/// Where a device's convolutions come from. Each may offer nothing.
struct KernelSources {
  OwnKernels own;
  /// Is asked about pointwise shapes only.
  Library products;
  Library convolutions;
};

/// Chooses kernels whose bits do not depend on how many lanes a rank has.
///
/// A lane's bits are those of the reference: our own kernel, or else a library's first algorithm
/// for one lane that runs and repeats itself. A call for all lanes replaces it only if Equivalence
/// holds, so timing, which picks among such calls, changes the speed and nothing else. That the
/// reference is right is checked against the direct sums, on integers.
class ConvPlanner {
 public:
  ConvPlanner(Device& device, KernelSources sources, Stopwatch stopwatch = time_kernel,
              bool timed = true);

  /// As Device::convolution.
  SharedKernel plan(const ConvProblem& problem);

  /// Whether the library of convolutions has an algorithm for one lane that runs and repeats
  /// itself.
  bool library_serves(const ConvProblem& lane) {
    return first_that_repeats(sources_.convolutions, lane).kernel != nullptr;
  }

  Choices& choices() { return search_.choices(); }
  const Choices& choices() const { return search_.choices(); }

  /// As Device::references.
  const std::map<ConvProblem, std::string>& digests() const { return digests_; }

 private:
  using LibraryCall = SharedKernel (ConvPlanner::*)(const ConvProblem&);

  struct Reference {
    Algorithm algorithm;
    /// For one lane. Null if no library has one.
    SharedKernel kernel;
    const Library* library = nullptr;
  };

  /// Null unless our tensor-core kernels serve the lane.
  SharedKernel own_reference(const ConvProblem& lane) const;
  void require_right(const ConvProblem& lane, const SharedKernel& own);
  SharedKernel from_own(const ConvProblem& problem, const SharedKernel& reference);
  std::vector<Algorithm> stand_ins(const ConvProblem& problem);

  SharedKernel results_by_lane(const ConvProblem& problem, LibraryCall call);
  SharedKernel reference_in_turns(const ConvProblem& problem);
  SharedKernel from_libraries(const ConvProblem& problem);
  const Reference& reference_for(const ConvProblem& problem);
  Reference first_that_repeats(const Library& library, const ConvProblem& lane);

  Device& device_;
  KernelSources sources_;
  KernelSearch search_;
  std::map<ConvProblem, SharedKernel> planned_;
  std::map<ConvProblem, Reference> references_;
  std::map<ConvProblem, SharedKernel> library_kernels_;
  std::set<ConvProblem> checked_;
  std::map<ConvProblem, std::string> digests_;
};

}  // namespace lockstep::device
