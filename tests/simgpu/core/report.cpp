#include "simgpu/core/report.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include <cxxabi.h>
#include <unistd.h>

namespace simgpu {
namespace {

struct Figures {
  std::mutex mutex;
  std::map<std::string, std::uint64_t> values;
};

Figures& figures() {
  static auto* const all = new Figures;
  return *all;
}

[[gnu::destructor]] void print_summary() {
  if (setting("SIMGPU_SUMMARY", "0") == "0") return;
  const std::scoped_lock lock(figures().mutex);
  std::string lines;
  for (const auto& [what, value] : figures().values)
    lines += text("simgpu-count ", value, ' ', what, '\n');
  std::fputs(lines.c_str(), stderr);
}

}  // namespace

void complain(const std::string& message) {
  std::fprintf(stderr, "simgpu: %s\n", message.c_str());
}

void unsupported(const std::string& what) {
  complain("not simulated: " + what);
  _exit(86);
}

bool planted(std::string_view fault) {
  static const std::set<std::string> faults{
      "",           "capture",       "instantiation",    "no-engines",        "no-heuristics",
      "no-kernels", "other-cudnn",   "other-heuristics", "wrong-convolution", "wrong-gather",
      "wrong-mma",  "wrong-product", "wrong-send",       "wrong-sum"};
  const std::string chosen = setting("SIMGPU_FAULT", "");
  if (!faults.contains(chosen)) unsupported("the fault " + chosen);
  const std::string rank = setting("OMPI_COMM_WORLD_RANK", "0");
  return chosen == fault && setting("SIMGPU_FAULT_RANK", rank.c_str()) == rank;
}

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::string demangled(const std::string& name) {
  char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
  const std::string result = plain != nullptr && name.starts_with("_Z") ? plain : name;
  std::free(plain);
  return result;
}

std::mt19937_64& dice() {
  static std::mt19937_64 generator(std::stoull(setting("SIMGPU_SEED", "1")) * 1000 +
                                   std::stoull(setting("OMPI_COMM_WORLD_RANK", "0")));
  return generator;
}

void count(const std::string& what, std::uint64_t amount) {
  const std::scoped_lock lock(figures().mutex);
  figures().values[what] += amount;
}

}  // namespace simgpu
