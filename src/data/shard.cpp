#include "data/shard.hpp"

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

void ShardWriter::add(const SourceSplit& split, Index sample, std::span<const std::byte> image) {
  file_.append_bulk("images", image);
  offsets_.push_back(offsets_.back() + std::ssize(image));
  checksums_.push_back(checksum(image));
  origins_.push_back(split.origins[sample]);
  for (const auto& [name, values] : split.columns) columns_[name].push_back(values[sample]);
}

void ShardWriter::save(const fs::path& path) {
  file_.set_attribute("/", "format_version", kFormatVersion);
  file_.write("offsets", offsets_);
  file_.write("checksums", checksums_);
  file_.write("origins", origins_);
  for (const auto& [name, values] : columns_) file_.write("columns/" + name, values);
  file_.save(path);
}

ShardRecord ShardIndex::record(const std::string& file) const {
  return {file, std::ssize(checksums), file_bytes, hash_of(checksums)};
}

ShardIndex read_shard_index(const fs::path& path) {
  const io::Hdf5Reader file(path);
  ShardIndex index{.checksums = file.read_array<std::uint64_t>("checksums"),
                   .file_bytes = static_cast<Index>(file.file()->size())};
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
  const std::scoped_lock lock(mutex_);
  if (contents_) return *contents_;
  const io::Hdf5Reader file(path_);
  Contents contents{keep_open_ ? file.file() : nullptr, file.extent("images").offset,
                    file.read_array<Index>("offsets"), file.read_array<std::uint64_t>("checksums")};
  if (hash_of(contents.checksums) != record_.hash) {
    throw BadInput("the dataset is damaged: {} is not the shard that its manifest lists",
                   path_.string());
  }
  contents_ = std::make_unique<const Contents>(std::move(contents));
  return *contents_;
}

std::vector<std::byte> Shard::read(Index sample) const {
  try {
    const Contents& index = contents();
    std::vector<std::byte> image(index.offsets[sample + 1] - index.offsets[sample]);
    const auto file = keep_open_ ? index.file : std::make_shared<const io::InputFile>(path_);
    file->read(index.start + index.offsets[sample], image);
    if (checksum(image) != index.checksums[sample]) {
      throw BadInput("{} is damaged: image {} does not match its checksum", path_.string(), sample);
    }
    return image;
  } catch (const BadInput& fault) {
    throw_damaged(fault.what(), path_.parent_path());
  }
}

void Shard::read_ahead(Index sample) const {
  if (!keep_open_) return;
  try {
    const Contents& index = contents();
    index.file->read_ahead(index.start + index.offsets[sample],
                           index.offsets[sample + 1] - index.offsets[sample]);
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // Reading reports it, at the step that needs the sample.
  }
}

void Shard::verify() const {
  for (Index sample = 0; sample < record_.samples; ++sample) read(sample);
}

}  // namespace lockstep::data
