#include "lockstep/base/trace_range.hpp"

#ifdef LOCKSTEP_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace lockstep {

void begin_trace_range([[maybe_unused]] const std::string& name) {
#ifdef LOCKSTEP_NVTX
  nvtxRangePushA(name.c_str());
#endif
}

void end_trace_range() {
#ifdef LOCKSTEP_NVTX
  nvtxRangePop();
#endif
}

}  // namespace lockstep
