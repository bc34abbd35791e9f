#pragma once

namespace lockstep::device {

/// Where, and how, a launch runs.
struct Queue {
  enum class Kind {
    /// Nothing runs. Planning calls each launch once this way, to learn what it reads and writes.
    trace,
    cpu,
    cuda,
  };

  Kind kind = Kind::trace;
  /// The cudaStream_t, on CUDA.
  void* stream = nullptr;
  /// The OpenMP threads to use, on the CPU.
  int threads = 1;
};

}  // namespace lockstep::device
