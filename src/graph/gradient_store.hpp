#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/passes.hpp"

namespace lockstep::graph {

/// Emits `sum += term`, in fp32.
void add_term(Lowering& lower, std::string name, const Operand& term, const Operand& sum,
              device::Stream stream);

/// Collects the parameters' gradients in their bank and exchanges them, bucket by bucket. The bank
/// has a plane for each subtree that this rank holds, and the total ends up in the first.
class GradientStore {
 public:
  /// `reached` says, by variable, which gradients will be put.
  GradientStore(Graph& graph, std::vector<bool> reached, Exchange exchange);

  /// The complete gradient of `parameter`, per lane or replicated. `unshared` says that no other
  /// node reads it, so that its op may write straight to the bank.
  void put(Value parameter, Value gradient, bool unshared);

  const Gradients& result() const { return result_; }

 private:
  struct Bucket {
    Range span;
    /// The parameters in it whose gradients are still to come.
    int missing = 0;
  };

  void exchange(const Bucket& bucket);

  Graph* graph_;
  Exchange exchange_;
  Gradients result_;
  std::vector<Bucket> buckets_;
};

}  // namespace lockstep::graph
