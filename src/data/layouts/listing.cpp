#include "lockstep/data/layouts/listing.hpp"

#include <algorithm>
#include <charconv>
#include <system_error>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/own_files.hpp"
#include "lockstep/data/layouts/source.hpp"

#include "data/layouts/survey/names.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// Looking into more at each listing would be slow. One of Lockstep's own then lists as empty.
constexpr std::size_t kMostFoldersExamined = 256;

/// Decomposed, in lower case, and without blanks or a full stop at the end.
std::string gist_of(std::string_view name) {
  std::string gist;
  for (; !(name = trimmed(name)).empty(); name.remove_prefix(1)) gist += name.front();
  if (gist.ends_with('.')) gist.pop_back();
  return lower_case(decomposed(gist));
}

std::optional<std::string> find_in_any_case(const std::vector<std::string>& names,
                                            std::string_view name) {
  const auto found = std::ranges::find(names, name, lower_case);
  if (found == names.end()) return std::nullopt;
  return *found;
}

}  // namespace

bool is_litter(std::string_view name) {
  constexpr std::array<std::string_view, 4> kLitter{"__MACOSX", "@eaDir", "$RECYCLE.BIN",
                                                    "lost+found"};
  return name.starts_with('.') || std::ranges::count(kLitter, name) != 0;
}

std::string note_of_no_class(const std::string& origin) {
  return fmt::format("{} holds no images, so it is not a class.", origin);
}

void note_lookalikes(Source& source, std::string_view what, const std::vector<std::string>& names) {
  std::map<std::string, std::string_view> seen;
  for (const std::string& name : names) {
    const std::string_view earlier = seen.emplace(gist_of(name), name).first->second;
    if (earlier == name) continue;
    source.notes.push_back(fmt::format(
        "'{}' and '{}' count as two {}, but differ only in letter case, spaces, a full stop or "
        "the encoding of an accent.",
        earlier, name, what));
    return;
  }
}

void refuse_lookalikes(std::string_view what, const std::map<std::string, std::string>& places,
                       std::string_view remedy) {
  std::map<std::string, std::string_view> seen;
  for (const auto& [name, place] : places) {
    const auto [earlier, added] = seen.emplace(gist_of(name), place);
    if (added) continue;
    throw BadInput(
        "{} and {}: these {} differ only in letter case, spaces, a full stop or the "
        "encoding of an accent. {}",
        earlier->second, place, what, remedy);
  }
}

std::optional<Index> whole_number(std::string_view text) {
  Index number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest(stop, end);
  const bool whole =
      rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos);
  if (error != std::errc() || !whole) return std::nullopt;
  return number;
}

std::string portable_path(std::string_view text) {
  std::string path(text);
  std::ranges::replace(path, '\\', '/');
  return path;
}

std::optional<std::string> Listing::folder(std::string_view name) const {
  return find_in_any_case(folders, name);
}

std::optional<std::string> Listing::file(std::string_view name) const {
  return find_in_any_case(files, name);
}

Listing list_folder(const fs::path& folder) {
  Listing listing;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::string name = entry.path().filename();
      if (is_litter(name)) continue;
      // A broken link counts as a file, so that it is reported if it should have been an image.
      std::error_code broken;
      if (entry.is_directory(broken)) {
        listing.folders.push_back(std::move(name));
      } else if (broken || (entry.is_regular_file(broken) && !is_own_file(entry.path()))) {
        listing.files.push_back(std::move(name));
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw BadInput("cannot list the folder {}: {}", folder.string(), error.code().message());
  }
  if (listing.folders.size() <= kMostFoldersExamined) {
    std::erase_if(listing.folders,
                  [&](const std::string& name) { return is_own_folder(folder / name); });
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.files);
  return listing;
}

}  // namespace lockstep::data
