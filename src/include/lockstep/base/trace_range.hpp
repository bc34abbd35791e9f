#pragma once

#include <string>

// Named ranges of the calling thread, for Nsight Systems. They nest, and cost nothing without it.

namespace lockstep {

void begin_trace_range(const std::string& name);
void end_trace_range();

}  // namespace lockstep
