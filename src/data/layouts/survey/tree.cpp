#include "data/layouts/survey/tree.hpp"

#include <algorithm>
#include <climits>
#include <ranges>
#include <tuple>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/survey/label_files.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostDepth = 32;
/// So few folders are listed by every rank, which shows whether all see the same.
constexpr std::size_t kMostListedByAll = 32;

using Keys = std::vector<std::pair<std::size_t, std::size_t>>;

std::size_t key_hash(const std::string& name) {
  return std::hash<std::string>()(image_key(name));
}

auto entries_keyed(const Keys& keys, const std::string& name) {
  return std::ranges::equal_range(keys, key_hash(name), {}, &Keys::value_type::first);
}

/// Whether `folder`, which is under `root`, is a link to a folder that it is in.
bool goes_in_a_circle(const fs::path& root, std::string folder) {
  std::error_code ignored;
  const fs::path link = root / folder;
  if (folder.empty() || !fs::is_symlink(link, ignored)) return false;
  if (lies_in(fs::canonical(link.parent_path(), ignored).native(),
              fs::canonical(link, ignored).native())) {
    return true;
  }
  while (folder.size() > 1) {
    folder = folder_of(folder);
    if (fs::equivalent(root / folder, link, ignored)) return true;
  }
  return false;
}

}  // namespace

void Tree::descend(const std::string& folder) {
  if (folder.empty()) return;
  root_ /= folder;
  std::map<std::string, Contents> kept;
  for (auto& [path, found] : folders_) {
    if (!lies_in(path, folder)) continue;
    kept[path.substr(std::min(path.size(), folder.size() + 1))] = std::move(found);
  }
  folders_ = std::move(kept);
  indices_.clear();
  children_.clear();
}

Tree::Contents& Tree::contents(const std::string& folder) {
  const auto [entry, is_new] = folders_.try_emplace(folder);
  try {
    if (is_new) entry->second.listing = list_folder(folder.empty() ? root_ : root_ / folder);
  } catch (const BadInput& fault) {
    entry->second.fault = fault.what();
  }
  return entry->second;
}

std::optional<std::string> Tree::child_folder(const std::string& parent, const std::string& name) {
  const std::vector<std::string>& names = listing(parent).folders;
  if (std::ranges::binary_search(names, name)) return joined(parent, name);
  const auto [entry, is_new] = children_.try_emplace(parent);
  for (std::size_t i = 0; is_new && i < names.size(); ++i) {
    entry->second.emplace(name_key(names[i]), names[i]);
  }
  const auto found = entry->second.find(name_key(name));
  if (found == entry->second.end()) return std::nullopt;
  return joined(parent, found->second);
}

std::optional<std::string> Tree::folder(const std::string& path) {
  if (path.size() > PATH_MAX) return std::nullopt;
  // Outside the root, a folder is only asked for, since its parents may be large or far away.
  if (path.starts_with('/') || lies_in(path, "..")) {
    return fault(path).empty() ? std::optional(path) : std::nullopt;
  }
  std::optional<std::string> found = "";
  for (const std::string& part : parts_of(path)) {
    if (found) found = child_folder(*found, part);
  }
  if (std::error_code ignored; !found && fs::is_directory(root_ / path, ignored)) return path;
  return found;
}

std::vector<std::size_t> Tree::files_keyed(const std::string& folder, const std::string& name) {
  Contents& found = contents(folder);
  const std::vector<std::string>& files = found.listing.files;
  if (found.keys.size() != files.size()) {
    for (std::size_t i = 0; i < files.size(); ++i) found.keys.emplace_back(key_hash(files[i]), i);
    std::ranges::sort(found.keys);
  }
  std::vector<std::size_t> keyed;
  for (const auto& [hash, file] : entries_keyed(found.keys, name)) {
    if (image_key(files[file]) == image_key(name)) keyed.push_back(file);
  }
  return keyed;
}

std::optional<std::string> Tree::file(const std::string& path) {
  const std::optional<std::string> parent = folder(folder_of(path));
  if (!parent) return std::nullopt;
  const std::string name = name_of(path);
  const std::vector<std::string>& files = listing(*parent).files;
  if (std::ranges::binary_search(files, name)) return joined(*parent, name);
  for (const std::size_t i : files_keyed(*parent, name)) {
    if (name_key(files[i]) == name_key(name)) return joined(*parent, files[i]);
  }
  return std::nullopt;
}

std::optional<std::string> Tree::image(const std::string& folder, const std::string& name) {
  if (io::has_image_extension(name)) {
    if (auto whole = file(joined(folder, name))) return whole;
  }
  // With an extension added, `name` is a stem whatever it ends in.
  const std::vector<std::string>& files = listing(folder).files;
  std::vector<std::size_t> found = files_keyed(folder, name + ".jpg");
  std::erase_if(found, [&](std::size_t i) {
    return !io::has_image_extension(files[i]) && !io::is_image_file(root_ / folder / files[i]);
  });
  if (found.empty()) return std::nullopt;
  // Masks are never JPEG files, and photos mostly are.
  return joined(folder, files[std::ranges::min(found, {}, [&](std::size_t i) {
                  return std::tuple(stem_of(files[i]) != name,
                                    !extension_of(files[i]).starts_with(".j"));
                })]);
}

std::optional<std::string> Tree::relocate(const std::string& path,
                                          const std::vector<std::string>& bases) {
  if (path.empty() || parts_of(path).size() > 2 * kMostDepth) return std::nullopt;
  for (std::size_t at = 0; at < path.size(); at = std::min(path.find('/', at), path.size()) + 1) {
    for (const std::string& base : bases) {
      if (at > 0 && lies_in(base, "..")) continue;
      const std::string candidate = tidy_path(joined(base, path.substr(at)));
      if (auto found = file(candidate)) return found;
      if (auto found = folder(candidate)) return found;
    }
  }
  return std::nullopt;
}

/// The texts are the fault, the folders and the files; the numbers say which files are images.
WorkResult Tree::examine(const std::string& folder) {
  if (parts_of(folder).size() > kMostDepth || goes_in_a_circle(root_, folder)) {
    return {{fmt::format("{}: a symbolic link goes in a circle, or folders nest more than {} deep",
                         (root_ / folder).string(), kMostDepth)}};
  }
  const Contents& found = contents(folder);
  WorkResult result{{found.fault}};
  std::ranges::copy(found.listing.folders, std::back_inserter(result.texts));
  for (const std::string& name : found.listing.files) {
    const bool image = io::has_image_extension(name) ||
                       (!may_hold_labels(name) && io::is_image_file(root_ / folder / name));
    result.texts.push_back(name);
    result.numbers.push_back(image ? 1 : 0);
  }
  ranks_->advance();
  return result;
}

void Tree::walk_level(const std::vector<std::string>& folders) {
  std::vector<WorkResult> results;
  if (folders.size() > kMostListedByAll) {
    results = ranks_->share(std::ssize(folders), [&](Index i) { return examine(folders[i]); });
  } else {
    Hasher digest;
    for (const std::string& folder : folders) {
      for (const std::string& name :
           results.emplace_back(examine(folder)).texts | std::views::drop(1)) {
        digest.add(name);
      }
    }
    ranks_->require_same(digest.hex());
  }
  for (std::size_t i = 0; i < folders.size(); ++i) {
    auto [texts, images] = std::move(results[i]);
    const auto files = std::make_move_iterator(texts.end() - std::ssize(images));
    Contents& found = folders_[folders[i]];
    found.fault = texts.front();
    found.keys.clear();
    found.images.assign(images.begin(), images.end());
    // A caller may hold the listing, which stays as it is if this rank has made it.
    if (found.listing.folders.size() + found.listing.files.size() + 1 == texts.size() &&
        std::equal(texts.end() - std::ssize(images), texts.end(), found.listing.files.begin(),
                   found.listing.files.end())) {
      continue;
    }
    found.listing = {{std::make_move_iterator(texts.begin() + 1), files},
                     {files, std::make_move_iterator(texts.end())}};
  }
}

void Tree::walk(const std::string& top) {
  const auto is_walked = [&](const std::string& folder) {
    const auto found = folders_.find(folder);
    return found != folders_.end() && found->second.walked;
  };
  std::vector<std::string> all;
  for (std::vector level{top}; std::erase_if(level, is_walked), !level.empty();) {
    walk_level(level);
    std::vector<std::string> next;
    for (const std::string& folder : level) {
      for (const std::string& name : listing(folder).folders) next.push_back(joined(folder, name));
      all.push_back(folder);
    }
    level = std::move(next);
  }
  for (const std::string& folder : std::views::reverse(all)) {
    Contents& found = contents(folder);
    found.walked = true;
    found.images_below = std::count(found.images.begin(), found.images.end(), true);
    found.has_other_files_below = found.images_below < std::ssize(found.images);
    for (const std::string& name : found.listing.folders) {
      const Contents& child = contents(joined(folder, name));
      found.images_below += child.images_below;
      found.has_other_files_below = found.has_other_files_below || child.has_other_files_below;
      for (const auto& [split, is_plain] : child.splits_below)
        found.splits_below[split] |= is_plain;
      const SplitName named = split_named(name);
      if (!named.split.empty()) found.splits_below[named.split] |= named.is_plain();
    }
  }
}

std::vector<std::string> Tree::folders_under(const std::string& top) {
  walk(top);
  std::vector<std::string> folders;
  for (std::vector waiting{top}; !waiting.empty();) {
    const std::string& folder = folders.emplace_back(std::move(waiting.back()));
    waiting.pop_back();
    for (const std::string& name : std::views::reverse(listing(folder).folders)) {
      waiting.push_back(joined(folder, name));
    }
  }
  return folders;
}

std::vector<std::string> Tree::images_in(const std::string& folder) {
  const Contents& found = contents(folder);
  std::vector<std::string> images;
  for (std::size_t i = 0; i < found.images.size(); ++i) {
    if (found.images[i]) images.push_back(joined(folder, found.listing.files[i]));
  }
  return images;
}

std::vector<std::string> Tree::images_under(const std::string& top) {
  std::vector<std::string> images;
  for (const std::string& folder : folders_under(top)) {
    if (!fault(folder).empty()) throw BadInput("{}", fault(folder));
    std::ranges::move(images_in(folder), std::back_inserter(images));
  }
  return images;
}

const Tree::ImageIndex& Tree::index(const std::string& top) {
  const auto [entry, is_new] = indices_.try_emplace(top);
  ImageIndex& found = entry->second;
  if (!is_new) return found;
  found.folders = folders_under(top);
  for (std::size_t i = 0; i < found.folders.size(); ++i) {
    const std::vector<std::string> images = images_in(found.folders[i]);
    for (const std::string& image : images) found.keys.emplace_back(key_hash(image), i);
    if (!images.empty()) found.splits.insert(split_of(found.folders[i]).split);
  }
  std::ranges::sort(found.keys);
  found.keys.erase(std::ranges::unique(found.keys).begin(), found.keys.end());
  return found;
}

std::vector<std::string> Tree::folders_with(const std::string& top, const std::string& name) {
  const ImageIndex& all = index(top);
  std::vector<std::string> folders;
  for (const auto& [hash, folder] : entries_keyed(all.keys, name)) {
    folders.push_back(all.folders[folder]);
  }
  return folders;
}

bool Tree::wraps_splits(const std::string& folder, bool may_be_split) const {
  const auto known = folders_.find(folder);
  if (known == folders_.end()) return false;
  return std::ranges::count_if(known->second.splits_below, [&](const auto& split) {
           return split.second || !may_be_split;
         }) > 1;
}

SplitPlace Tree::split_of(const std::string& folder) {
  SplitPlace found;
  std::string place = folder.starts_with('/') ? "/" : "";
  for (const std::string& part : parts_of(folder)) {
    place = joined(place, part);
    const SplitName named = split_named(part);
    if (named.split.empty() || found.is_plain()) continue;
    // As my_test_set/ around all images and labels.
    const auto known = folders_.find(place);
    const bool holds_all = known != folders_.end() && known->second.has_other_files_below &&
                           10 * known->second.images_below >= 9 * count_images("");
    if (wraps_splits(place, named.is_plain()) || (holds_all && !named.is_plain())) continue;
    if (found.split.empty() || named.is_plain()) found = {named, place};
  }
  return found;
}

bool Tree::is_aside(const std::string& folder) {
  std::string place;
  for (const std::string& part : parts_of(folder)) {
    place = joined(place, part);
    if (names_aside(part) && 2 * count_images(place) < count_images("")) return true;
  }
  return false;
}

}  // namespace lockstep::data
