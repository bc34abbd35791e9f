#include "lockstep/data/shards/folders.hpp"

#include <algorithm>
#include <random>
#include <system_error>
#include <utility>

#include "lockstep/base/error.hpp"

namespace lockstep::data {

namespace fs = std::filesystem;

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void create_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw BadInput("cannot write shards in {}: {}; choose another folder",
                   folder.parent_path().string(), error.message());
  }
}

std::string random_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

WorkFolder::WorkFolder(const fs::path& parent)
    : path_(parent / (std::string(kWorkPrefix) + random_name())) {
  create_folder(path_);
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void remove_abandoned(const fs::path& parent, std::chrono::hours age) {
  for (const std::string& name : names_in(parent)) {
    if (!name.starts_with(kWorkPrefix)) continue;
    std::error_code error;
    const auto idle = fs::file_time_type::clock::now() - fs::last_write_time(parent / name, error);
    if (!error && idle >= age) fs::remove_all(parent / name, error);
  }
}

void require_space(const fs::path& folder, Index bytes, std::string_view option) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // Some FUSE file systems report no size at all.
  if (error || space.capacity == 0 || std::cmp_less_equal(bytes, space.available)) return;
  throw Failure(
      "the shards need {} MiB more in {}, which has {} MiB free. Free some space, or "
      "choose another {}",
      ceil_div(bytes, Index{1} << 20U), folder.string(), space.available >> 20U, option);
}

}  // namespace lockstep::data
