#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/data/shards/manifest.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/hdf5/columns.hpp"

#include "data/pack/checker.hpp"

namespace lockstep::data {

std::string shard_name(const std::string& split, Index number);
bool is_shard_name(const std::string& name);

// A shard's bytes are a row of pieces: each sample's image file, and then its annotation, if the
// dataset has any.

/// Picks the images' checksums from those of all `pieces` of `samples` samples.
std::vector<std::uint64_t> image_checksums(std::span<const std::uint64_t> pieces, Index samples);

/// Gathers one shard: its index in memory, and its pieces in a hidden folder in `folder`.
class ShardWriter {
 public:
  explicit ShardWriter(const std::filesystem::path& folder)
      : scratch_(folder), pieces_(scratch_.path()) {}

  void add(const SourceSplit& split, Index sample, const Checked& checked);

  bool empty() const { return checksums_.empty(); }

  void save(const std::filesystem::path& path);

 private:
  void add_piece(std::span<const std::byte> piece);

  WorkFolder scratch_;
  io::Hdf5Columns pieces_;
  std::vector<Index> offsets_{0};
  std::vector<std::uint64_t> checksums_;
  std::vector<std::string> origins_;
  std::vector<std::int32_t> largest_wide_;
  std::vector<std::int32_t> bulk_wide_;
  Columns columns_;
};

/// What a manifest takes from a shard.
struct ShardIndex {
  Index samples = 0;
  /// A checksum for each piece of the shard.
  std::vector<std::uint64_t> checksums;
  Columns columns;
  Index file_bytes = 0;
  std::vector<std::string> origins;
  /// As in Checked, for each image; or empty, if none has 16 bits.
  std::vector<std::int32_t> largest_wide;
  std::vector<std::int32_t> bulk_wide;

  ShardRecord record(const std::string& file) const;
};

/// Reads no image. Throws BadInput.
ShardIndex read_shard_index(const std::filesystem::path& path);

/// A shard on disk, which is not read until a sample is. Thread-safe.
class Shard {
 public:
  /// Checks the file's size. Without `keep_open`, each read opens the file anew.
  Shard(const std::filesystem::path& folder, const ShardRecord& record, bool keep_open);

  const std::filesystem::path& path() const { return path_; }
  /// A sample's image file, verified.
  std::vector<std::byte> read(Index sample) const;
  Annotation annotation(Index sample) const;
  /// The checksums of the shard's image files. Reads only the index.
  std::vector<std::uint64_t> checksums() const;
  void read_ahead(Index sample) const;
  void verify() const;

 private:
  struct Contents {
    std::shared_ptr<const io::InputFile> file;
    std::uint64_t start = 0;
    std::vector<Index> offsets;
    std::vector<std::uint64_t> checksums;
    Index pieces_per_sample = 1;
  };

  const Contents& contents() const;
  std::vector<std::byte> read_piece(Index sample, Index part) const;

  std::filesystem::path path_;
  ShardRecord record_;
  bool keep_open_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const Contents> contents_;
  /// Once set, reads need no lock.
  mutable std::atomic<bool> has_contents_ = false;
};

}  // namespace lockstep::data
