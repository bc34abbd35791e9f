#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::run {

/// Some steps of the loader alone, on all ranks at once. Times are rank 0's, for one sample.
struct LoaderPass {
  /// CPU seconds in reading, decoding and each transform.
  std::vector<std::pair<std::string, double>> stages;
  /// In reads, but not on the CPU.
  double seconds_waiting = 0;
  /// Of the job, by its slowest rank.
  double images_per_second = 0;
  /// The share of the images that came from the cache.
  double hit_rate = 0;

  double cpu_seconds() const;
};

struct SlowFile {
  /// Its path in the raw dataset.
  std::string name;
  /// Such as "progressive JPEG".
  std::string kind;
  Index bytes = 0;
  Index height = 0;
  Index width = 0;
  /// Of CPU time.
  double decode_seconds = 0;
};

struct LoaderReport {
  /// Of each rank.
  int threads = 0;
  /// In a pass, on all ranks.
  Index samples = 0;
  LoaderPass uncached;
  /// The same samples again, once the image cache has seen them. None without a cache.
  std::optional<LoaderPass> cached;
  /// The size of that on rank 0's host, and an estimate of what the whole training set would take.
  std::size_t cache_bytes = 0;
  std::size_t cache_bytes_needed = 0;
  /// Of rank 0's files.
  double median_decode_seconds = 0;
  /// Of those that any rank read; the slowest first.
  std::vector<SlowFile> slowest_files;
};

}  // namespace lockstep::run
