#pragma once

#include <cublasLt.h>

namespace lockstep::device::cuda {

/// Opens cuBLASLt on first use. Were it linked, its initialisers would run at the start of every
/// command, and they take over ten times as long as those of cuDNN and NCCL together.
void* cublaslt_symbol(const char* name);

}  // namespace lockstep::device::cuda

/// The function `name`, with the type that the header gives it.
#define LOCKSTEP_CUBLASLT(name) \
  (reinterpret_cast<decltype(&(name))>(::lockstep::device::cuda::cublaslt_symbol(#name)))
