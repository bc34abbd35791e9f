#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// The packs that Lockstep makes of its own accord, and can make again: the cache's entries, and
// staged copies. Each is a folder whose name ends in a dash and 16 hexadecimal digits.

namespace lockstep::data {

/// Whether `folder` is an entry of the cache or a staged copy.
bool is_copy(const std::filesystem::path& folder);

/// Records what `copy` was made from, so that the versions of one dataset know each other.
void record_source(const std::filesystem::path& copy, const std::string& source);
/// The source that `record_source` wrote in `shards`; without one, a name for the folder's own
/// place.
std::string source_of(const std::filesystem::path& shards);

/// `cache`, or the user's own if that is empty.
std::filesystem::path cache_folder(const std::filesystem::path& cache);

/// A run's need of a copy. It lapses when the run is done or gone, or has taken other data.
struct Pin {
  std::filesystem::path run;
  /// The hash of the dataset as the run takes it, which may be without its overlap.
  std::string dataset_hash;
};

/// Pins the copies in `cache` whose manifest has `hash`. Returns one that has this pin, if any has.
std::filesystem::path pin_copies(const std::filesystem::path& cache, const std::string& hash,
                                 const Pin& pin);

/// Limits on the copies beside a new one that no job is using and no run needs.
struct CopyBound {
  /// The most copies of any one dataset.
  int versions = 2;
  /// The most bytes of all copies together. They never get more than a quarter of the disk.
  std::uintmax_t bytes = std::uintmax_t{64} << 30U;
  /// What must be free on the disk afterwards.
  std::uintmax_t room = 0;
};

/// Removes this user's copies beside `current`, the longest unused first, until `bound` holds. A
/// job shows that it uses one by io::mark_in_use. Those of Lockstep 0.1.0 stay, as its runs pinned
/// none. Returns a sentence for each that went.
std::vector<std::string> remove_old_copies(const std::filesystem::path& current,
                                           const CopyBound& bound = {});

}  // namespace lockstep::data
