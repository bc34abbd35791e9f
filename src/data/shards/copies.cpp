#include "lockstep/data/shards/copies.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/shards/manifest.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/lease.hpp"

#include "data/shards/shard.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSourceFile = ".source";
/// Such a file holds a pin's hash, a space and its run.
constexpr std::string_view kPinPrefix = ".pin-";
/// A mark from another host may be a killed job's, but hardly a live one's after so long.
constexpr std::chrono::days kLongestJob{30};

struct IdleCopy {
  fs::path folder;
  /// A mark that comes or goes changes the folder's time.
  fs::file_time_type used;
  std::uintmax_t bytes = 0;
};

bool is_this_users(const fs::path& folder) {
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid();
}

bool is_in_use(const fs::path& folder) {
  try {
    return io::live_holder(folder, kLongestJob).has_value();
  } catch (const fs::filesystem_error&) {
    return true;  // By a job that is removing it.
  }
}

bool still_holds(const Pin& pin) {
  if (std::error_code unknown; !fs::exists(pin.run / "checkpoint.h5", unknown)) {
    return static_cast<bool>(unknown);
  }
  try {
    const io::Hdf5Reader results(pin.run / "results.h5");
    return results.attribute<std::string>("/", "status") != "done" &&
           results.attribute<std::string>("provenance", "dataset_hash") == pin.dataset_hash;
  } catch (const Error&) {
    return true;  // The checkpoint is enough to resume from.
  }
}

bool may_be_needed(const fs::path& folder) {
  if (std::error_code ignored; !fs::exists(folder / kSourceFile, ignored)) return true;
  return std::ranges::any_of(names_in(folder), [&](const std::string& name) {
    if (!name.starts_with(kPinPrefix)) return false;
    std::ifstream file(folder / name);
    std::string hash;
    std::string run;
    return std::getline(file, hash, ' ') && std::getline(file, run, '\0') &&
           still_holds({run, hash});
  });
}

bool is_copy_of(const fs::path& folder, const std::string& hash) {
  try {
    return is_copy(folder) && read_manifest(folder).hash == hash;
  } catch (const Error&) {
    return false;
  }
}

/// The latest used first.
std::vector<IdleCopy> idle_copies_beside(const fs::path& current) {
  std::vector<IdleCopy> copies;
  std::error_code gone;
  for (const std::string& name : names_in(current.parent_path())) {
    const fs::path folder = current.parent_path() / name;
    if (folder == current || !is_this_users(folder) || !is_copy(folder) || is_in_use(folder) ||
        may_be_needed(folder)) {
      continue;
    }
    IdleCopy& copy = copies.emplace_back(IdleCopy{folder, fs::last_write_time(folder, gone)});
    for (const std::string& file : names_in(folder)) {
      const std::uintmax_t bytes = fs::file_size(folder / file, gone);
      if (!gone) copy.bytes += bytes;
    }
  }
  std::ranges::stable_sort(copies, std::greater(), &IdleCopy::used);
  return copies;
}

/// The folder vanishes at once, so that no job starts on half of it.
bool remove_copy(const fs::path& folder) {
  if (is_in_use(folder)) return false;
  const fs::path bin = folder.parent_path() / (std::string(kWorkPrefix) + random_name());
  std::error_code error;
  fs::rename(folder, bin, error);
  if (error) return false;
  fs::remove_all(bin, error);
  return true;
}

}  // namespace

bool is_copy(const fs::path& folder) {
  constexpr std::size_t kDigits = 16;
  const std::string name = folder.filename();
  const std::size_t dash = name.find_last_not_of("0123456789abcdef");
  if (dash == std::string::npos || name[dash] != '-' || name.size() - dash != kDigits + 1 ||
      name.starts_with(kWorkPrefix)) {
    return false;
  }
  return std::ranges::all_of(names_in(folder), [](const std::string& file) {
    return is_shard_name(file) || file == kManifestName || file.starts_with('.');
  });
}

void record_source(const fs::path& copy, const std::string& source) {
  if (!fs::exists(copy / kSourceFile)) std::ofstream(copy / kSourceFile) << source;
}

std::string source_of(const fs::path& shards) {
  std::string source;
  std::ifstream(shards / kSourceFile) >> source;
  std::error_code ignored;
  return source.empty() ? Hasher().add(fs::canonical(shards, ignored).native()).hex() : source;
}

fs::path cache_folder(const fs::path& cache) {
  return cache.empty() ? io::user_cache_dir() / "lockstep" / "datasets" : cache;
}

fs::path pin_copies(const fs::path& cache, const std::string& hash, const Pin& pin) {
  const std::string text = pin.dataset_hash + ' ' + fs::canonical(pin.run).string();
  const std::string file = std::string(kPinPrefix) + Hasher().add(text).hex();
  fs::path pinned;
  for (const std::string& name : names_in(cache)) {
    const fs::path copy = cache / name;
    std::error_code missing;
    if (fs::file_size(copy / file, missing) != text.size()) {
      if (!is_copy_of(copy, hash)) continue;
      std::ofstream(copy / file) << text;
    }
    pinned = fs::absolute(copy);
  }
  return pinned;
}

std::vector<std::string> remove_old_copies(const fs::path& current, const CopyBound& bound) {
  std::error_code unknown;
  const fs::space_info space = fs::space(current, unknown);
  // Some FUSE file systems report no size at all.
  const bool sized = !unknown && space.capacity > 0;
  const std::vector<IdleCopy> copies = idle_copies_beside(current);
  std::uintmax_t allowed = bound.bytes;
  if (sized) {
    std::uintmax_t usable = space.available;
    for (const IdleCopy& copy : copies) usable += copy.bytes;
    allowed = std::min({allowed, space.capacity / 4, usable - std::min(usable, bound.room)});
  }

  std::vector<std::string> removed;
  std::map<std::string, int> versions;
  for (const IdleCopy& copy : copies) {
    if (++versions[source_of(copy.folder)] <= bound.versions && copy.bytes <= allowed) {
      allowed -= copy.bytes;
    } else if (remove_copy(copy.folder)) {
      removed.push_back(fmt::format("Removed the unused copy {}, of {} MiB.", copy.folder.string(),
                                    copy.bytes >> 20U));
    }
  }
  return removed;
}

}  // namespace lockstep::data
