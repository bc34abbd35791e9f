#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::data {

struct Source;

/// Accepts "7.0" too, as spreadsheets write it.
std::optional<Index> whole_number(std::string_view text);

/// A path from a text file, which may have been written on Windows.
std::string portable_path(std::string_view text);

/// Whether a name is hidden, or one of those that archivers and file servers add.
bool is_litter(std::string_view name);

std::string note_of_no_class(const std::string& origin);

/// Notes the first two of `names` that were probably meant as one. `what` is their plural noun.
void note_lookalikes(Source& source, std::string_view what, const std::vector<std::string>& names);
/// Throws BadInput for two names that were probably meant as one, where nothing declares the names.
/// `places` says where each is used, and the message has only that, since a name may be a person's.
void refuse_lookalikes(std::string_view what, const std::map<std::string, std::string>& places,
                       std::string_view remedy = "Spell them the same, or clearly apart");

/// Sorted names, without litter and without Lockstep's own outputs.
struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> files;

  /// The folder that is called `name`, which is in lower case, in any letter case.
  std::optional<std::string> folder(std::string_view name) const;
  /// The file that is called `name`, which is in lower case, in any letter case.
  std::optional<std::string> file(std::string_view name) const;
};

/// Follows symbolic links. Throws BadInput.
Listing list_folder(const std::filesystem::path& folder);

}  // namespace lockstep::data
