#include "fuzz/target.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "lockstep/base/error.hpp"

namespace lockstep::fuzz {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> stored(const char* kind, const Target& target) {
  const fs::path folder = fs::path(LOCKSTEP_FUZZ_DIR) / kind / target.name;
  if (!fs::exists(folder)) return {};
  const std::set<fs::path> files{fs::directory_iterator(folder), fs::directory_iterator()};
  std::vector<std::string> inputs(files.size());
  std::ranges::transform(files, inputs.begin(), testing::contents_of);
  return inputs;
}

}  // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> all = [] {
    std::vector<Target> found;
    for (const auto some : {binary_targets, config_targets, dataset_targets}) {
      std::ranges::move(some(), std::back_inserter(found));
    }
    return found;
  }();
  return all;
}

const Target& target_named(std::string_view name) {
  const auto found = std::ranges::find(targets(), name, &Target::name);
  if (found == targets().end()) throw Failure("there is no fuzz target '{}'", name);
  return *found;
}

std::vector<std::string> seeds_of(const Target& target) {
  return target.is_text() ? stored("seeds", target) : target.seeds;
}

std::vector<std::string> failures_of(const Target& target) {
  return stored("failed", target);
}

bool may_leave_folder(std::string_view bytes) {
  // What remains is the same in every encoding.
  std::string text(bytes);
  std::erase_if(text, [](char byte) { return static_cast<signed char>(byte) <= 0; });
  for (const char* risk : {"..", "~", "\\u", "\\U", "\\x", "&#"}) {
    if (text.find(risk) != std::string::npos) return true;
  }
  for (auto at = text.find_first_of("/\\"); at != std::string::npos;
       at = text.find_first_of("/\\", at + 1)) {
    const bool ends_a_tag = at > 0 && (text[at - 1] == '<' || text.substr(at, 2) == "/>");
    if (ends_a_tag) continue;
    if (at == 0 || std::isalnum(text[at - 1]) == 0) return true;
  }
  return false;
}

Stage::Stage(Target target, const std::string& folder)
    : target_(std::move(target)), folder_(top_ / "above" / folder) {
  for (const auto& [name, contents] : target_.beside) top_.write(folder_ / name, contents);
}

std::string Stage::read(std::string_view bytes) const {
  const fs::path file = target_.file.empty() ? "" : top_.write(folder_ / target_.file, bytes);
  return target_.read({bytes, file, folder_, target_.layout});
}

}  // namespace lockstep::fuzz
