#include "lockstep/data/layouts/listing.hpp"

#include <algorithm>
#include <charconv>
#include <system_error>

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/own_files.hpp"
#include "lockstep/data/layouts/source.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 16;
/// Looking into more at each listing would be slow. One of Lockstep's own then lists as empty.
constexpr std::size_t kMostFoldersExamined = 256;

/// With each accent apart from its letter, as macOS may write it and Windows does not.
std::string decomposed(const std::string& name) {
  UErrorCode status = U_ZERO_ERROR;
  std::string split;
  icu::StringByteSink<std::string> sink(&split);
  const icu::Normalizer2* form = icu::Normalizer2::getNFDInstance(status);
  if (form != nullptr) form->normalizeUTF8(0, name, sink, nullptr, status);
  if (U_FAILURE(status) != 0) throw Failure("ICU cannot compare names: {}", u_errorName(status));
  return split;
}

/// Decomposed, in lower case, and without blanks or a full stop at the end.
std::string gist_of(std::string_view name) {
  std::string gist;
  for (; !(name = trimmed(name)).empty(); name.remove_prefix(1)) gist += name.front();
  if (gist.ends_with('.')) gist.pop_back();
  return lower_case(decomposed(gist));
}

/// Adds the images to the texts of `found`, and counts the other files in its one number.
void collect(const Source& source, const fs::path& folder, int depth, WorkResult& found) {
  const fs::path full = source.root / folder;
  if (depth > kMaxDepth) {
    throw BadInput("{}: folders nest more than {} deep; is a symbolic link going in a circle?",
                   full.string(), kMaxDepth);
  }
  const Listing listing = list_folder(full);
  for (const std::string& file : listing.files) {
    if (io::is_image_file(full / file)) {
      found.texts.push_back(folder / file);
    } else {
      ++found.numbers.front();
    }
  }
  source.pack_ranks->advance();
  for (const std::string& child : listing.folders)
    collect(source, folder / child, depth + 1, found);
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

std::vector<std::vector<std::string>> collect_images_of_each(Source& source,
                                                             const std::vector<fs::path>& folders) {
  const auto collect_one = [&](Index i) {
    WorkResult found{.numbers = {0}};
    collect(source, folders[i], 1, found);
    return found;
  };
  std::vector<std::vector<std::string>> images;
  for (WorkResult& found : source.pack_ranks->share(std::ssize(folders), collect_one)) {
    source.files.insert(source.files.end(), found.texts.begin(), found.texts.end());
    source.stray_files += found.numbers.front();
    images.push_back(std::move(found.texts));
  }
  return images;
}

std::vector<std::string> collect_images(Source& source, const fs::path& folder) {
  return std::move(collect_images_of_each(source, {folder}).front());
}

}  // namespace lockstep::data
