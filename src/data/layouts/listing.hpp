#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/source.hpp"

namespace lockstep::data {

std::string lower_case(std::string text);

/// Sorted names, without hidden ones and those that archivers and file servers add.
struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> files;

  /// The folder that is called `name`, which is in lower case, in any letter case.
  std::optional<std::string> folder(std::string_view name) const;
};

/// Follows symbolic links. Throws BadInput.
Listing list_folder(const std::filesystem::path& folder);

/// The images at any depth in `folder`; both are relative to the source's root. Adds them to the
/// source's files, and counts the other files as stray.
std::vector<std::string> collect_images(Source& source, const std::filesystem::path& folder);

}  // namespace lockstep::data
