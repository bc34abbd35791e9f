// Where a pack goes: it is written in a hidden folder, and renamed into place when complete.

#include "lockstep/data/pack.hpp"

#include <algorithm>
#include <chrono>
#include <random>
#include <system_error>

#include <sys/stat.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/io/files.hpp"

#include "data/manifest.hpp"
#include "data/packer.hpp"
#include "data/shard.hpp"
#include "data/source.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".packing-";

/// A hidden folder in `parent`, removed at the end of the scope.
class Staging {
 public:
  explicit Staging(const fs::path& parent) {
    std::random_device random;  // Process ids repeat across hosts.
    path_ = parent / fmt::format("{}{:08x}{:08x}", kStagingPrefix, random(), random());
    std::error_code error;
    fs::create_directories(path_, error);
    if (error) {
      throw BadInput("cannot write shards in {}: {}; choose another folder", parent.string(),
                     error.message());
    }
  }
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// Empty if `folder` cannot be listed.
std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

bool is_shard_or_staging(const std::string& name) {
  return is_shard_name(name) || name.starts_with(kStagingPrefix);
}

bool has_readable_manifest(const fs::path& folder) {
  try {
    read_manifest(folder);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

/// Complete or not, sound or not. Someone else's manifest.h5 does not count.
bool holds_pack(const fs::path& folder) {
  return std::ranges::any_of(names_in(folder), is_shard_or_staging) ||
         has_readable_manifest(folder);
}

bool holds_complete_pack(const fs::path& folder) {
  try {
    const Dataset dataset(folder);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

/// Removes what killed packs left in `parent`, if it has not changed for `age`.
void remove_abandoned(const fs::path& parent, std::chrono::hours age) {
  for (const std::string& name : names_in(parent)) {
    if (!name.starts_with(kStagingPrefix)) continue;
    std::error_code error;
    const auto idle = fs::file_time_type::clock::now() - fs::last_write_time(parent / name, error);
    if (!error && idle >= age) fs::remove_all(parent / name, error);
  }
}

void check_replaceable(const fs::path& out) {
  for (const std::string& name : names_in(out)) {
    if (is_shard_or_staging(name) || (name == kManifestName && holds_pack(out))) continue;
    throw BadInput("{} already holds {}, which is no part of a pack; choose a new or empty folder",
                   out.string(), name);
  }
}

/// File by file, since `out` may be a mount point. It has a manifest only while it is complete.
void replace_pack(const fs::path& staged, const fs::path& out) {
  const Manifest manifest = read_manifest(staged);
  fs::remove(out / kManifestName);
  for (const std::string& name : names_in(out)) {
    if (is_shard_name(name)) fs::remove(out / name);
  }
  for (const SplitRecord& split : manifest.splits) {
    for (const ShardRecord& shard : split.shards) fs::rename(staged / shard.file, out / shard.file);
  }
  fs::rename(staged / kManifestName, out / kManifestName);
}

/// Changes with any file of the source, without reading one.
std::string cache_name(const Source& source, const PackOptions& options) {
  const fs::path root = fs::canonical(source.root);
  Hasher hasher;
  hasher.add(kFormatVersion).add(root.native()).add(source.format).add(options.skip_bad ? 1 : 0);
  for (const std::string& file : source.files) {
    struct stat status{};
    hasher.add(file).add(::stat((root / file).c_str(), &status)).add(status.st_size);
    // The change time too: `cp -p` and `rsync` set the modification time back.
    for (const timespec& time : {status.st_mtim, status.st_ctim}) {
      hasher.add(time.tv_sec).add(time.tv_nsec);
    }
  }
  return fmt::format("{}-{:.16}", root.filename().string().substr(0, 200), hasher.hex());
}

/// Renaming a folder onto a full one fails, so the first job to finish wins, without a lock.
void enter_in_cache(const fs::path& staged, const fs::path& entry) {
  std::error_code error;
  fs::rename(staged, entry, error);
  if (!error || holds_complete_pack(entry)) return;
  const Staging bin(entry.parent_path());
  fs::rename(entry, bin.path(), error);  // Damaged: by a purge of old files, say.
  fs::rename(staged, entry, error);
  if (error && !holds_complete_pack(entry)) {
    throw Failure("cannot put the packed dataset at {}: {}", entry.string(), error.message());
  }
}

}  // namespace

PackReport pack(const fs::path& source, const fs::path& out, const PackOptions& options) {
  if (holds_pack(source)) {
    throw BadInput("{} holds shards already; give it to `train` as --data", source.string());
  }
  const Source listed = list_source(source, options.format);
  check_replaceable(out);
  remove_abandoned(out, std::chrono::hours(0));
  const Staging staging(out);
  const PackReport report = write_pack(listed, staging.path(), options);
  replace_pack(staging.path(), out);
  if (options.packed) options.packed(report);
  return report;
}

fs::path find_or_pack(const fs::path& folder, const fs::path& cache, const PackOptions& options) {
  if (holds_pack(folder)) return folder;
  const Source source = list_source(folder, options.format);
  const fs::path parent = cache.empty() ? io::user_cache_dir() / "lockstep" / "datasets" : cache;
  fs::path entry = parent / cache_name(source, options);
  if (holds_complete_pack(entry)) return entry;

  remove_abandoned(parent, std::chrono::hours(24));  // A younger one may be another job's.
  const Staging staging(parent);
  const PackReport report = write_pack(source, staging.path(), options);
  enter_in_cache(staging.path(), entry);
  if (options.packed) options.packed(report);
  return entry;
}

}  // namespace lockstep::data
