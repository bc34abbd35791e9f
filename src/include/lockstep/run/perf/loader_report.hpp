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
  /// Time in reads that was not spent on the CPU.
  double seconds_waiting = 0;
  /// The whole job's rate, which its slowest rank sets.
  double images_per_second = 0;
  /// The share of the images that came from the cache.
  double hit_rate = 0;

  double cpu_seconds() const;
};

struct SlowFile {
  /// The file's path in the raw dataset.
  std::string name;
  /// Such as "progressive JPEG".
  std::string kind;
  Index bytes = 0;
  Index height = 0;
  Index width = 0;
  /// CPU time.
  double decode_seconds = 0;
};

struct LoaderReport {
  /// Loader threads on each rank.
  int threads = 0;
  /// The samples in one pass, on all ranks together.
  Index samples = 0;
  LoaderPass uncached;
  /// A second pass over the samples, once the image cache has seen them. None without a cache.
  std::optional<LoaderPass> cached;
  /// The size of the image cache on rank 0's host, and an estimate of what the whole training set
  /// would take.
  std::size_t cache_bytes = 0;
  std::size_t cache_bytes_needed = 0;
  /// The median over the files that rank 0 read.
  double median_decode_seconds = 0;
  /// The files that took longest to decode on any rank, the slowest first.
  std::vector<SlowFile> slowest_files;
};

}  // namespace lockstep::run
