#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "lockstep/device/device.hpp"

#include "device/equivalence.hpp"
#include "device/planning/algorithm.hpp"
#include "device/planning/choices.hpp"

namespace lockstep::device {

using Stopwatch = std::function<double(Device&, const ConvKernel&, const ConvOperands&)>;

/// The seconds that a kernel takes inside a Program.
double time_kernel(Device& device, const ConvKernel& kernel, const ConvOperands& operands);

/// Chooses kernels from libraries whose results may change with the batch size.
///
/// A lane's bits are those of the reference: the first algorithm for one lane that runs and repeats
/// itself. A call for all lanes replaces it only if Equivalence holds, so timing, which picks among
/// such calls, changes the speed and nothing else. That the reference is right is checked against
/// the direct sums, on integers.
class ConvPlanner {
 public:
  /// `products` is asked about pointwise shapes only. Either library may offer nothing.
  ConvPlanner(Device& device, Library products, Library convolutions,
              Stopwatch stopwatch = time_kernel);

  /// As Device::convolution.
  SharedKernel plan(const ConvProblem& problem);

  /// Whether the library of convolutions has an algorithm for one lane that runs and repeats
  /// itself.
  bool library_serves(const ConvProblem& lane) {
    return first_that_repeats(convolutions_, lane).kernel != nullptr;
  }

  /// A choice that is here when its problem comes up takes the place of the search, if it still
  /// gives the reference's bits.
  Choices& choices() { return choices_; }
  const Choices& choices() const { return choices_; }

  /// As Device::references.
  const std::map<ConvProblem, std::string>& digests() const { return digests_; }

 private:
  using LibraryCall = SharedKernel (ConvPlanner::*)(const ConvProblem&);
  /// The candidate of that number, if it gives the reference's bits.
  using Proof = std::function<SharedKernel(std::size_t candidate)>;

  struct Reference {
    Algorithm algorithm;
    /// For one lane. Null if no library has one.
    SharedKernel kernel;
    const Library* library = nullptr;
  };

  void require_right(const ConvProblem& lane);
  SharedKernel results_by_lane(const ConvProblem& problem, LibraryCall call);
  SharedKernel reference_in_turns(const ConvProblem& problem);
  SharedKernel from_libraries(const ConvProblem& problem);
  const Reference& reference_for(const ConvProblem& problem);
  Reference first_that_repeats(const Library& library, const ConvProblem& lane);
  SharedKernel fastest_match(const ConvProblem& problem, const Reference& reference);
  std::pair<SharedKernel, int> search(std::size_t candidates, const Proof& if_equal,
                                      const SharedKernel& lane_by_lane, Equivalence& equivalence);

  Device& device_;
  Library products_;
  Library convolutions_;
  Stopwatch stopwatch_;
  std::map<ConvProblem, Reference> references_;
  std::map<ConvProblem, SharedKernel> library_kernels_;
  std::map<ConvProblem, SharedKernel> weight_gradients_;
  std::set<ConvProblem> checked_;
  std::map<ConvProblem, std::string> digests_;
  Choices choices_;
};

}  // namespace lockstep::device
