#pragma once

#include <csignal>
#include <cstddef>
#include <string>

#include <oneapi/dnnl/dnnl.hpp>

#include "lockstep/device/convolution.hpp"

namespace lockstep::device::cpu {

/// One pass over one lane in fp32, on the calling thread alone. Threads may share it. Weights and
/// their gradients are in a layout of oneDNN's choosing.
class OneDnnCall {
 public:
  OneDnnCall(ConvPass pass, const ConvShape& shape);

  Index packed_weight_size() const { return static_cast<Index>(packed_.get_size() / 4); }
  std::size_t scratch_bytes() const { return scratch_.get_size(); }
  const std::string& name() const { return name_; }

  /// From our layout to oneDNN's or, for the weight gradient, back. Uses all threads.
  void repack(const float* source, float* target) const;

  /// Operands in ConvPass's order.
  void run(const float* first, const float* second, float* result, void* scratch) const;

 private:
  template <class Primitive>
  void adopt(const typename Primitive::primitive_desc& description);

  ConvPass pass_;
  dnnl::memory::desc input_;
  dnnl::memory::desc output_;
  dnnl::memory::desc plain_;
  dnnl::memory::desc packed_;
  dnnl::memory::desc scratch_;
  dnnl::primitive convolution_;
  dnnl::reorder repack_;
  std::string name_;
};

/// Sets OpenMP's thread count, which oneDNN follows, until the end of the scope.
class ThreadCount {
 public:
  explicit ThreadCount(int threads);
  ~ThreadCount();
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;

 private:
  int previous_;
};

/// For a scope in which oneDNN computes on this thread alone. Its AVX product moves the stack
/// pointer to the start of a block of the heap, so a signal's handler would overwrite what lies
/// before that. Signals therefore wait, or go to another thread.
class AloneInOneDnn {
 public:
  AloneInOneDnn();
  ~AloneInOneDnn();
  AloneInOneDnn(const AloneInOneDnn&) = delete;
  AloneInOneDnn& operator=(const AloneInOneDnn&) = delete;

 private:
  ThreadCount one_{1};
  sigset_t previous_{};
};

}  // namespace lockstep::device::cpu
