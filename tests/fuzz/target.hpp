#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/temp_dir.hpp"

namespace lockstep::fuzz {

/// Contents by path.
using Files = std::map<std::string, std::string>;

struct Input {
  std::string_view bytes;
  /// Holds them, unless the target names no file.
  std::filesystem::path file;
  std::filesystem::path folder;
  /// As for `pack --format`.
  std::string layout;
};

/// A parser, with what it takes to reach it.
struct Target {
  std::string name;
  /// Where the input goes in the folder.
  std::string file;
  /// Gives all that was read, as text. Only BadInput may come out of it.
  std::string (*read)(const Input&) = nullptr;
  /// Patterns for the parser's files in src/, whose string literals make its dictionary.
  std::string sources;
  /// Of a binary format. Those of a text format are the files in seeds/NAME.
  std::vector<std::string> seeds;
  /// The folder's other files.
  Files beside;
  std::string layout;
  /// Whether the input can send its reader to other files.
  bool names_paths = false;

  bool is_text() const { return seeds.empty(); }
};

std::vector<Target> binary_targets();
std::vector<Target> config_targets();
std::vector<Target> dataset_targets();

const std::vector<Target>& targets();
const Target& target_named(std::string_view name);

/// Sound inputs.
std::vector<std::string> seeds_of(const Target& target);
/// Those in failed/NAME, which once broke the parser.
std::vector<std::string> failures_of(const Target& target);

/// Whether `bytes` could name something outside the folder. It errs towards yes.
bool may_leave_folder(std::string_view bytes);

/// A target's folder, for one input after another.
class Stage {
 public:
  explicit Stage(Target target, const std::string& folder = "data");

  std::string read(std::string_view bytes) const;

 private:
  Target target_;
  testing::TempDir top_;
  /// Below the top, since readers look in the folder above a dataset too.
  std::filesystem::path folder_;
};

}  // namespace lockstep::fuzz
