#include "lockstep/io/outputs.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/error.hpp"

#include "io/hdf5/checksum_header.hpp"
#include "io/placing.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDrafts = ".drafts-";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// A younger folder may be a live job's.
void remove_abandoned_drafts(const fs::path& folder) {
  std::error_code ignored;
  const auto is_old = [&](const fs::path& path) {
    return fs::last_write_time(path, ignored) <
           fs::file_time_type::clock::now() - std::chrono::hours(24);
  };
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    if (names_drafts(path.filename().native()) && is_old(path) &&
        std::ranges::all_of(fs::directory_iterator(path, ignored), is_old)) {
      fs::remove_all(path, ignored);
    }
  }
}

fs::path new_earlier_folder(const fs::path& parent) {
  for (int number = 1;; ++number) {
    fs::path folder = parent / fmt::format("earlier-{}", number);
    if (!is_there(folder) && fs::create_directory(folder)) return folder;
  }
}

}  // namespace

Outputs::Outputs(fs::path folder, std::string objection)
    : folder_(std::move(folder)), objection_(std::move(objection)) {}

Outputs::~Outputs() {
  std::error_code ignored;
  if (!drafts_.empty()) fs::remove_all(drafts_, ignored);
}

Origin Outputs::origin_of(const std::string& name, const Recogniser& recognise) const {
  note_progress();
  const fs::path file = folder_ / name;
  if (!is_there(file)) return Origin::same_job;
  if (std::error_code ignored; fs::is_regular_file(file, ignored)) {
    if (const Origin origin = recognise(file); origin != Origin::unknown) return origin;
    if (fs::is_empty(file, ignored)) return Origin::same_job;
  }
  throw BadInput("{} exists, and {}", file.string(), objection_);
}

void Outputs::expect(std::set<std::string> names, Recogniser recognise) {
  for (const std::string& name : names) origin_of(name, recognise);
  groups_.push_back({std::move(names), std::move(recognise)});
}

const fs::path& Outputs::drafts() {
  if (!drafts_.empty()) return drafts_;
  const fs::path folder = folder_.empty() ? "." : folder_;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw_unwritable(folder, error.value());
  remove_abandoned_drafts(folder);
  std::string name = folder / (std::string(kDrafts) + "XXXXXX");
  if (::mkdtemp(name.data()) == nullptr) throw_unwritable(folder, errno);
  return drafts_ = name;
}

std::string Outputs::set_aside() {
  std::vector<fs::path> others;
  for (const auto& [names, recognise] : groups_) {
    for (const std::string& name : names) {
      if (origin_of(name, recognise) == Origin::other_job) others.emplace_back(name);
    }
  }
  if (others.empty()) return "";
  const fs::path earlier = new_earlier_folder(folder_);
  for (const fs::path& name : others) {
    // A subfolder may be what keeps its files private.
    if (name.has_parent_path()) {
      fs::create_directory(earlier / name.parent_path(), folder_ / name.parent_path());
    }
    fs::rename(folder_ / name, earlier / name);
  }
  return fmt::format("Moved the files of an earlier job to {}.", earlier.string());
}

fs::path Outputs::first_existing() const {
  for (const Group& group : groups_) {
    for (const std::string& name : group.names) {
      if (is_there(folder_ / name)) return folder_ / name;
    }
  }
  return {};
}

std::string Outputs::commit() {
  const auto for_each_output = [&](const auto& visit) {
    for (const Group& group : groups_) {
      for (const std::string& name : group.names) visit(drafts() / name, folder_ / name);
    }
  };
  const fs::path like = first_existing();
  for_each_output([&](const fs::path& draft, const fs::path& file) {
    if (!is_there(draft)) return;
    inherit_permissions(draft, file, like);
    if (file.has_parent_path()) fs::create_directories(file.parent_path());
  });
  std::string moved = set_aside();
  for_each_output([](const fs::path& draft, const fs::path& file) {
    std::error_code error;
    is_there(draft) ? fs::rename(draft, file, error) : static_cast<void>(fs::remove(file, error));
    if (error) throw_unwritable(file, error.value());
  });
  sync_folder(drafts().parent_path());
  return moved;
}

bool has_text(const fs::path& file, std::string_view text, std::size_t offset) {
  std::string found(text.size(), '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset)).read(found.data(), std::ssize(found));
  return stream && found == text;
}

bool holds_exactly(const fs::path& file, std::string_view contents) {
  std::error_code ignored;
  return fs::file_size(file, ignored) == contents.size() && has_text(file, contents);
}

bool has_checksum_header(const fs::path& file) {
  return has_text(file, hdf5::kChecksumHeaderTitle);
}

bool names_drafts(std::string_view name) {
  return name.starts_with(kDrafts);
}

}  // namespace lockstep::io
