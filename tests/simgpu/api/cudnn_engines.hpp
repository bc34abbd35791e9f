#pragma once

#include <vector>

#include <cudnn_graph.h>

#include "simgpu/api/convolution.hpp"

/// Made-up engines with the habits of real ones: they add in different orders, some by the size of
/// the batch or by chance, and the heuristics rank them anew for each batch size.
namespace simgpu {

struct Engine {
  enum class Kind : Index {
    direct,
    implicit_gemm,
    tensor_core,
    split_by_batch,
    stream_k,
    atomic,
    compiled,
    winograd,
    greedy
  };

  Kind kind() const { return Kind{index}; }
  std::vector<cudnnBackendNumericalNote_t> numerics() const;
  std::vector<cudnnBackendBehaviorNote_t> behaviour() const;
  bool has_knob() const;
  bool supports(const Convolution& c) const;
  std::size_t workspace(const Convolution& c) const;
  ConvolutionOrder order(const Convolution& c) const;

  Index index;
  Index tile_k = 0;  ///< The knob CUDNN_KNOB_TYPE_TILEK.
};

inline constexpr Index kEngines = 9;

/// As in cuDNN, some of those offered will not finalise into a plan.
std::vector<Engine> ranked_engines(const Convolution& c, bool fallback);

}  // namespace simgpu
