#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/data/layouts/listing.hpp"

namespace lockstep::data {

/// With forward slashes, and without `.` or a final slash.
std::filesystem::path tidy_path(const std::string& text);

/// Looks for the files that annotations name. It lists a folder once, instead of asking the file
/// system about each file. Paths are relative to `root`, or absolute.
class Finder {
 public:
  using Path = std::filesystem::path;

  explicit Finder(Path root) : root_(std::move(root)) {}

  /// Empty if there is no such folder.
  const Listing& listing(const Path& folder) { return contents(folder).listing; }

  /// The file at `path` as it is spelt on disk: its name may have been given in another letter
  /// case.
  std::optional<Path> file(const Path& path);
  /// The first of `names`, which are in lower case, that is a folder in `parent`.
  std::optional<Path> folder(const Path& parent, const std::vector<std::string>& names);
  /// The image in `folder` with this name and any extension.
  std::optional<Path> image(const Path& folder, const std::string& stem);
  /// The files in `folder` with this extension, in any letter case.
  std::vector<Path> files(const Path& folder, const std::string& extension);

  /// A file or folder that was named on another machine or from another working folder: as much of
  /// the end of `path` as leads from one of `bases` to something. From a base above the root,
  /// only all of it counts.
  std::optional<Path> relocate(const Path& path, std::span<const Path> bases);

 private:
  struct Contents {
    Listing listing;
    /// The files, by their names in lower case and without extension.
    std::multimap<std::string, std::string> by_stem;
  };

  const Contents& contents(const Path& folder);

  Path root_;
  std::map<std::string, Contents> folders_;
};

}  // namespace lockstep::data
