#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

// The folders that shards are written in.

namespace lockstep::data {

/// Starts the names of the hidden folders in which work is unfinished.
inline constexpr std::string_view kWorkPrefix = ".packing-";

/// Sorted; empty if `folder` cannot be listed.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// Throws BadInput.
void create_folder(const std::filesystem::path& folder);

/// Unlike a process id, it does not repeat across hosts.
std::string random_name();

/// A new hidden folder in `parent`, removed at the end of the scope.
class WorkFolder {
 public:
  explicit WorkFolder(const std::filesystem::path& parent);
  ~WorkFolder();
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Removes the hidden folders that killed jobs left in `parent`, if unchanged for `age`.
void remove_abandoned(const std::filesystem::path& parent, std::chrono::hours age);

/// Throws Failure, naming `option` as the way to another folder, unless `bytes` fit in `folder`.
void require_space(const std::filesystem::path& folder, Index bytes, std::string_view option);

}  // namespace lockstep::data
