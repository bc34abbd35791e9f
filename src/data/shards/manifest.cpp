#include "lockstep/data/shards/manifest.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/io/hdf5.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

template <class Record, class Value>
std::vector<Value> each(const std::vector<Record>& records, Value Record::* member) {
  std::vector<Value> values;
  values.reserve(records.size());
  for (const Record& record : records) values.push_back(record.*member);
  return values;
}

SplitRecord read_split(const io::Hdf5Reader& file, const std::string& name) {
  SplitRecord split{name};
  const std::string columns = name + "/columns";
  for (const std::string& column : file.datasets(columns)) {
    split.columns[column] = file.read_array<std::int32_t>(fmt::format("{}/{}", columns, column));
  }
  const auto files = file.read_strings(name + "/shards/file");
  const auto samples = file.read_array<Index>(name + "/shards/samples");
  const auto bytes = file.read_array<Index>(name + "/shards/bytes");
  const auto hashes = file.read_strings(name + "/shards/hash");
  for (std::size_t i = 0; i < files.size(); ++i) {
    split.shards.push_back({files[i], samples.at(i), bytes.at(i), hashes.at(i)});
  }
  return split;
}

io::Hdf5Reader open_manifest(const fs::path& folder) {
  const fs::path path = folder / kManifestName;
  if (std::error_code error; !fs::exists(path, error) && !error) {
    throw BadInput(
        "{} is missing: the folder is no packed dataset, or is damaged, or its packing was "
        "interrupted. Run `lockstep pack` to make it",
        path.string());
  }
  const io::InputFile readable(path);  // A lack of permission is no damage.
  try {
    return io::Hdf5Reader(path);
  } catch (const BadInput& fault) {
    throw_damaged(fault.what(), folder);
  }
}

}  // namespace

void throw_damaged(std::string_view fault, const fs::path& folder) {
  throw BadInput("{}. Copy the file again, or delete {} and pack the dataset again", fault,
                 folder.string());
}

void write_manifest(const Manifest& manifest, const fs::path& folder) {
  io::Hdf5Writer file;
  file.set_attribute("/", "format_version", kFormatVersion);
  file.set_attribute("/", "kind", manifest.kind);
  file.set_attribute("/", "hash", manifest.hash);
  file.write("class_names", manifest.class_names);
  if (!manifest.class_ids.empty()) file.write("class_ids", manifest.class_ids);
  if (manifest.unsplit) file.set_attribute("/", "unsplit", true);
  if (manifest.val_is_test) file.set_attribute("/", "val_is_test", true);
  if (manifest.val_is_drawn) file.set_attribute("/", "val_is_drawn", true);
  if (manifest.tests_training_identities) {
    file.set_attribute("/", "tests_training_identities", true);
  }
  if (!manifest.skipped.empty()) file.write("skipped", manifest.skipped);
  if (!manifest.notes.empty()) file.write("notes", manifest.notes);
  if (!manifest.account.empty()) file.write("account", manifest.account);
  if (manifest.image_bits > 0) file.set_attribute("/", "image_bits", manifest.image_bits);
  const auto& [train, test, combine_all] = manifest.datasets;
  if (!train.empty()) file.write("train_datasets", train);
  if (!test.empty()) file.write("test_datasets", test);
  if (combine_all) file.set_attribute("/", "combine_all", true);
  file.write("splits", each(manifest.splits, &SplitRecord::name));
  for (const SplitRecord& split : manifest.splits) {
    for (const auto& [column, values] : split.columns) {
      file.write(fmt::format("{}/columns/{}", split.name, column), values);
    }
    file.write(split.name + "/shards/file", each(split.shards, &ShardRecord::file));
    file.write(split.name + "/shards/samples", each(split.shards, &ShardRecord::samples));
    file.write(split.name + "/shards/bytes", each(split.shards, &ShardRecord::bytes));
    file.write(split.name + "/shards/hash", each(split.shards, &ShardRecord::hash));
  }
  file.save(folder / kManifestName);
}

Manifest read_manifest(const fs::path& folder) {
  const io::Hdf5Reader file = open_manifest(folder);
  const auto version = file.attribute<std::int64_t>("/", "format_version");
  if (version > kFormatVersion) {
    throw BadInput(
        "{} was packed by a newer Lockstep: its format_version is {}, and this one reads {}. "
        "Upgrade, or pack the dataset again",
        folder.string(), version, kFormatVersion);
  }
  Manifest manifest{file.attribute<std::string>("/", "kind"),
                    file.attribute<std::string>("/", "hash"), file.read_strings("class_names")};
  if (file.contains("class_ids")) manifest.class_ids = file.read_strings("class_ids");
  manifest.unsplit = file.has_attribute("/", "unsplit");
  manifest.val_is_test = file.has_attribute("/", "val_is_test");
  manifest.val_is_drawn = file.has_attribute("/", "val_is_drawn");
  manifest.tests_training_identities = file.has_attribute("/", "tests_training_identities");
  if (file.contains("skipped")) manifest.skipped = file.read_strings("skipped");
  if (file.contains("notes")) manifest.notes = file.read_strings("notes");
  if (file.contains("account")) manifest.account = file.read_strings("account");
  if (file.has_attribute("/", "image_bits"))
    manifest.image_bits = file.attribute<Index>("/", "image_bits");
  auto& [train, test, combine_all] = manifest.datasets;
  if (file.contains("train_datasets")) train = file.read_strings("train_datasets");
  if (file.contains("test_datasets")) test = file.read_strings("test_datasets");
  combine_all = file.has_attribute("/", "combine_all");
  for (const std::string& name : file.read_strings("splits")) {
    manifest.splits.push_back(read_split(file, name));
  }
  return manifest;
}

bool has_readable_manifest(const fs::path& folder) {
  try {
    read_manifest(folder);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace lockstep::data
