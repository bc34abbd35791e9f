#include "data/layouts/detection/finder.hpp"

#include <algorithm>
#include <climits>

#include <unistd.h>

#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {

namespace fs = std::filesystem;

fs::path tidy_path(const std::string& text) {
  const fs::path path = fs::path(portable_path(text)).lexically_normal();
  if (path == ".") return {};
  return path.has_filename() ? path : path.parent_path();
}

const Finder::Contents& Finder::contents(const Path& folder) {
  const auto [entry, is_new] = folders_.try_emplace(folder.native());
  Contents& found = entry->second;
  const Path full = root_ / folder;
  if (std::error_code ignored;
      is_new && fs::is_directory(full, ignored) && ::access(full.c_str(), R_OK) == 0) {
    found.listing = list_folder(full);
    for (const std::string& name : found.listing.files) {
      found.by_stem.emplace(lower_case(Path(name).stem()), name);
    }
  }
  return found;
}

std::optional<fs::path> Finder::file(const Path& path) {
  const Contents& folder = contents(path.parent_path());
  if (std::ranges::binary_search(folder.listing.files, path.filename().native())) return path;
  const auto [first, last] = folder.by_stem.equal_range(lower_case(path.stem()));
  for (auto entry = first; entry != last; ++entry) {
    if (lower_case(entry->second) == lower_case(path.filename())) {
      return path.parent_path() / entry->second;
    }
  }
  return std::nullopt;
}

std::optional<fs::path> Finder::folder(const Path& parent, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (const auto found = listing(parent).folder(name)) return parent / *found;
  }
  return std::nullopt;
}

std::optional<fs::path> Finder::image(const Path& folder, const std::string& stem) {
  std::optional<Path> found;
  const auto [first, last] = contents(folder).by_stem.equal_range(lower_case(stem));
  for (auto entry = first; entry != last; ++entry) {
    Path path = folder / entry->second;
    if (lower_case(path.extension()) == ".xml" || !io::is_image_file(root_ / path)) continue;
    if (path.stem() == stem) return path;
    found = path;
  }
  return found;
}

std::vector<fs::path> Finder::files(const Path& folder, const std::string& extension) {
  std::vector<Path> found;
  for (const std::string& name : listing(folder).files) {
    if (lower_case(name).ends_with(extension)) found.push_back(folder / name);
  }
  return found;
}

std::optional<fs::path> Finder::relocate(const Path& path, std::span<const Path> bases) {
  if (path.native().size() > PATH_MAX) return std::nullopt;
  for (auto first = path.begin(); first != path.end(); ++first) {
    Path rest;
    for (auto part = first; part != path.end(); ++part) rest /= *part;
    for (const Path& base : bases) {
      if (first != path.begin() && base.native().starts_with("..")) continue;
      Path candidate = tidy_path(base / rest);
      if (auto found = file(candidate)) return found;
      if (std::ranges::binary_search(listing(candidate.parent_path()).folders,
                                     candidate.filename().native())) {
        return candidate;
      }
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::data
