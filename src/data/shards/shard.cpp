#include "data/shards/shard.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

std::string hash_of(const std::vector<std::uint64_t>& checksums) {
  return Hasher().add(std::as_bytes(std::span(checksums))).hex();
}

}  // namespace

std::string shard_name(const std::string& split, Index number) {
  return fmt::format("{}-{:05}.shard.h5", split, number);
}

bool is_shard_name(const std::string& name) {
  return name.ends_with(".shard.h5");
}

std::vector<std::uint64_t> image_checksums(std::span<const std::uint64_t> pieces, Index samples) {
  std::vector<std::uint64_t> images(samples);
  for (Index i = 0; i < samples; ++i) images[i] = pieces[i * (std::ssize(pieces) / samples)];
  return images;
}

void ShardWriter::add_piece(std::span<const std::byte> piece) {
  pieces_.append("images", piece);
  offsets_.push_back(offsets_.back() + std::ssize(piece));
  checksums_.push_back(checksum(piece));
}

void ShardWriter::add(const SourceSplit& split, Index sample, const Checked& checked) {
  add_piece(checked.image);
  largest_wide_.push_back(checked.largest_wide_sample);
  bulk_wide_.push_back(checked.bulk_wide_sample);
  if (const std::optional<Annotation>& annotation = checked.annotation) {
    add_piece(encode_annotation(*annotation));
    columns_["height"].push_back(static_cast<std::int32_t>(annotation->height));
    columns_["width"].push_back(static_cast<std::int32_t>(annotation->width));
    columns_["objects"].push_back(static_cast<std::int32_t>(annotation->objects.size()));
  }
  origins_.push_back(split.origins[sample]);
  for (const auto& [name, values] : split.columns) columns_[name].push_back(values[sample]);
}

void ShardWriter::save(const fs::path& path) {
  io::Hdf5Writer index;
  index.set_attribute("/", "format_version", kFormatVersion);
  if (std::ranges::any_of(largest_wide_, [](std::int32_t sample) { return sample > 0; })) {
    index.write("wide/largest", largest_wide_);
    index.write("wide/bulk", bulk_wide_);
  }
  index.write("offsets", offsets_);
  index.write("checksums", checksums_);
  index.write("origins", origins_);
  for (const auto& [name, values] : columns_) index.write("columns/" + name, values);
  pieces_.save(index, path);
}

ShardRecord ShardIndex::record(const std::string& file) const {
  return {file, samples, file_bytes, hash_of(checksums)};
}

ShardIndex read_shard_index(const fs::path& path) {
  const io::Hdf5Reader file(path);
  ShardIndex index{.checksums = file.read_array<std::uint64_t>("checksums"),
                   .file_bytes = static_cast<Index>(file.file()->size()),
                   .origins = file.read_strings("origins")};
  index.samples = std::ssize(index.origins);
  if (!file.datasets("wide").empty()) {
    index.largest_wide = file.read_array<std::int32_t>("wide/largest");
    index.bulk_wide = file.read_array<std::int32_t>("wide/bulk");
  }
  for (const std::string& name : file.datasets("columns")) {
    index.columns[name] = file.read_array<std::int32_t>("columns/" + name);
  }
  return index;
}

Shard::Shard(const fs::path& folder, const ShardRecord& record, bool keep_open)
    : path_(folder / record.file), record_(record), keep_open_(keep_open) {
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(path_, error);
  if (error) {
    throw_damaged(fmt::format("the dataset is damaged: its shard {} is missing ({})",
                              path_.string(), error.message()),
                  folder);
  }
  if (std::cmp_not_equal(bytes, record.bytes)) {
    throw_damaged(fmt::format("{} is damaged: it has {} bytes instead of {}", path_.string(), bytes,
                              record.bytes),
                  folder);
  }
}

const Shard::Contents& Shard::contents() const {
  if (has_contents_) return *contents_;
  const std::scoped_lock lock(mutex_);
  if (contents_) return *contents_;
  const io::Hdf5Reader file(path_);
  Contents contents{keep_open_ ? file.file() : nullptr, file.extent("images").offset,
                    file.read_array<Index>("offsets"), file.read_array<std::uint64_t>("checksums")};
  if (hash_of(contents.checksums) != record_.hash) {
    throw BadInput("the dataset is damaged: {} is not the shard that its manifest lists",
                   path_.string());
  }
  contents.pieces_per_sample = std::ssize(contents.checksums) / record_.samples;
  contents_ = std::make_unique<const Contents>(std::move(contents));
  has_contents_ = true;
  return *contents_;
}

std::vector<std::byte> Shard::read_piece(Index sample, Index part) const {
  try {
    const Contents& index = contents();
    const Index piece = sample * index.pieces_per_sample + part;
    std::vector<std::byte> bytes(index.offsets[piece + 1] - index.offsets[piece]);
    const auto file = keep_open_ ? index.file : std::make_shared<const io::InputFile>(path_);
    file->read(index.start + index.offsets[piece], bytes);
    if (checksum(bytes) != index.checksums[piece]) {
      throw BadInput("{} is damaged: {} {} does not match its checksum", path_.string(),
                     part == 0 ? "image" : "annotation", sample);
    }
    return bytes;
  } catch (const BadInput& fault) {
    throw_damaged(fault.what(), path_.parent_path());
  }
}

std::vector<std::byte> Shard::read(Index sample) const {
  return read_piece(sample, 0);
}

Annotation Shard::annotation(Index sample) const {
  if (contents().pieces_per_sample == 1) throw Failure("{} has no annotations", path_.string());
  return decode_annotation(read_piece(sample, 1));
}

std::vector<std::uint64_t> Shard::checksums() const {
  try {
    return image_checksums(contents().checksums, record_.samples);
  } catch (const BadInput& fault) {
    throw_damaged(fault.what(), path_.parent_path());
  }
}

void Shard::read_ahead(Index sample) const {
  if (!keep_open_) return;
  try {
    const Contents& index = contents();
    const Index begin = index.offsets[sample * index.pieces_per_sample];
    const Index end = index.offsets[(sample + 1) * index.pieces_per_sample];
    index.file->read_ahead(index.start + begin, end - begin);
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // Reading reports it, at the step that needs the sample.
  }
}

void Shard::verify() const {
  for (Index sample = 0; sample < record_.samples; ++sample) {
    read(sample);
    if (contents().pieces_per_sample > 1) read_piece(sample, 1);
  }
}

}  // namespace lockstep::data
