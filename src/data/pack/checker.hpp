#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::data {

struct Checked {
  std::vector<std::byte> image;
  std::optional<Annotation> annotation;
  /// Empty if the image decodes.
  std::string fault;
  /// As in io::Image.
  int largest_wide_sample = 0;
  /// The same without the brightest fiftieth of its samples, rounded up.
  int bulk_wide_sample = 0;
};

/// Reads and decodes the images of a split.
class Checker {
 public:
  Checker(const Source& source, const SourceSplit& split)
      : source_(&source), split_(&split), read_(split.open ? split.open() : nullptr) {}

  const SourceSplit& split() const { return *split_; }

  /// The first of `samples`, and as many more as keep `threads` busy in a few MiB each.
  std::vector<Checked> check_some(Range samples, int threads) const;
  /// The checksum of each sample's image file, as its shard will have it; none for a file that
  /// cannot be read.
  std::vector<std::optional<std::uint64_t>> checksums(Range samples, int threads) const;

 private:
  Checked check(Index sample, std::shared_ptr<const io::InputFile>& archive) const;
  std::vector<std::byte> read(Index sample, std::shared_ptr<const io::InputFile>& archive) const;

  const Source* source_;
  const SourceSplit* split_;
  SampleReader read_;
};

}  // namespace lockstep::data
