// The entry points of libFuzzer, which passes over options that begin with two hyphens.
//
//   fuzzer --list                 each target's name, and the patterns for its sources
//   fuzzer --seeds=DIR            writes each target's first inputs into DIR/NAME
//   fuzzer --target=NAME DIR...   fuzzes

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "lockstep/base/error.hpp"

#include "fuzz/target.hpp"
#include "support/datasets.hpp"

namespace lockstep::fuzz {
namespace {

const Target* chosen = nullptr;

void write_seeds(const std::filesystem::path& folder) {
  for (const Target& target : targets()) {
    std::vector<std::string> inputs = seeds_of(target);
    std::ranges::move(failures_of(target), std::back_inserter(inputs));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      testing::write_bytes(folder / target.name / fmt::format("seed-{}", i), inputs[i]);
    }
  }
}

void obey(std::string_view option) {
  const std::string_view value = option.substr(option.find('=') + 1);
  if (option.starts_with("--target=")) chosen = &target_named(value);
  if (option.starts_with("--seeds=")) write_seeds(value);
  if (option != "--list") return;
  for (const Target& target : targets()) fmt::print("{} {}\n", target.name, target.sources);
}

/// False for an input that is not to be tried.
bool try_input(std::string_view bytes) {
  static const Stage stage(*chosen);
  if (chosen->names_paths && may_leave_folder(bytes)) return false;
  try {
    stage.read(bytes);
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch): the one way to refuse an input.
  }
  return true;
}

}  // namespace
}  // namespace lockstep::fuzz

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const char* argument : std::span(*arguments, *count)) lockstep::fuzz::obey(argument);
  if (lockstep::fuzz::chosen == nullptr) std::exit(0);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::fuzz::try_input({reinterpret_cast<const char*>(data), size}) ? 0 : -1;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
