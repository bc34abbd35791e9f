#pragma once

#include <cstdint>
#include <random>
#include <sstream>
#include <string>
#include <string_view>

#include <driver_types.h>

namespace simgpu {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// What a call returns, or what the device keeps as its sticky error if running work throws it.
struct Fault {
  cudaError_t code;
  std::string message;
};

template <class... Parts>
[[noreturn]] [[gnu::cold]] void fail(cudaError_t code, const Parts&... parts) {
  throw Fault{code, text(parts...)};
}

/// Prints "simgpu: MESSAGE" on standard error. A correct program causes none.
void complain(const std::string& message);
/// For the simulator's own gaps, which no caller may mistake for a refusal. Ends the process.
[[noreturn]] void unsupported(const std::string& what);
/// Whether SIMGPU_FAULT asks this process to misbehave in that way.
bool planted(std::string_view fault);

std::string setting(const char* name, const char* otherwise);
std::string demangled(const std::string& name);
/// Seeded by SIMGPU_SEED.
std::mt19937_64& dice();
/// Adds to a figure that SIMGPU_SUMMARY prints at exit.
void count(const std::string& what, std::uint64_t amount = 1);

}  // namespace simgpu
