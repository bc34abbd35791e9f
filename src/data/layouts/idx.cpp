// MNIST's format: arrays of bytes behind big-endian dimensions, gzipped or not.

#include <algorithm>
#include <memory>
#include <span>

#include <zlib.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr Index kMaxIdxBytes = Index{1} << 32U;

/// Ask after every read: zlib reads ahead, and 1.3.2 then forgets that the file ended early.
bool has_failed(gzFile stream) {
  int error = Z_OK;
  gzerror(stream, &error);
  return error != Z_OK;
}

/// Appends to `bytes` as they arrive, so that a false header cannot claim much memory.
void read_more(gzFile stream, const fs::path& file, Index count, std::vector<std::byte>& bytes) {
  while (count > 0) {
    const int piece = static_cast<int>(std::min<Index>(count, 1U << 20U));
    bytes.resize(bytes.size() + piece);
    if (gzread(stream, &bytes[bytes.size() - piece], piece) != piece || has_failed(stream)) {
      throw BadInput("{} is truncated or corrupt; fetch it again", file.string());
    }
    count -= piece;
  }
}

struct Array {
  Shape shape;
  std::vector<std::byte> values;
};

Shape read_shape(gzFile stream, const fs::path& file, int rank) {
  constexpr Index kUnsignedBytes = 0x800;
  const auto number = [&] {
    std::vector<std::byte> digits;
    read_more(stream, file, 4, digits);
    Index value = 0;
    for (const std::byte digit : digits) value = value * 256 + std::to_integer<Index>(digit);
    return value;
  };
  if (number() != kUnsignedBytes + rank) {
    throw BadInput("{} is not an IDX file of unsigned bytes with {} dimension(s)", file.string(),
                   rank);
  }
  Shape shape;
  for (Index room = kMaxIdxBytes; std::ssize(shape) < rank; room /= shape.back()) {
    shape.push_back(number());
    if (shape.back() == 0 || shape.back() > room) {
      throw BadInput("{} is empty, or over the limit of {} values", file.string(), kMaxIdxBytes);
    }
  }
  return shape;
}

auto open_stream(const fs::path& file) {
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rb"), gzclose);
  if (!stream) throw BadInput("cannot read {}", file.string());
  return stream;
}

Array read_idx(const fs::path& file, int rank) {
  const auto stream = open_stream(file);
  Array array{read_shape(stream.get(), file, rank)};
  read_more(stream.get(), file, element_count(array.shape), array.values);

  // Reading on to the end is also what checks gzip's CRC.
  char extra = 0;
  if (gzread(stream.get(), &extra, 1) != 0 || has_failed(stream.get())) {
    throw BadInput("{} is corrupt: it does not end after its {} values; fetch it again",
                   file.string(), to_string(array.shape));
  }
  return array;
}

/// Each image becomes a PGM file, so that shards need only one kind of sample.
SampleReader open_images(const fs::path& file, Index labels) {
  const auto images = std::make_shared<const Array>(read_idx(file, 3));
  if (images->shape[0] != labels) {
    throw BadInput("{} holds {} images, but its label file holds {} labels", file.string(),
                   images->shape[0], labels);
  }
  const std::string header = fmt::format("P5\n{} {}\n255\n", images->shape[2], images->shape[1]);
  return [images, header](Index sample) {
    const Index size = images->shape[1] * images->shape[2];
    std::vector<std::byte> bytes(header.size() + size);
    const auto pixels = std::ranges::copy(std::as_bytes(std::span(header)), bytes.begin()).out;
    std::copy_n(&images->values[sample * size], size, pixels);
    return bytes;
  };
}

bool holds(const std::string& name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

/// The IDX file of `content` ("images" or "labels") for training, or else for validation.
std::optional<std::string> find_file(Tree& tree, const std::string& folder,
                                     std::string_view content, bool train) {
  std::optional<std::string> found;
  for (const std::string& name : tree.listing(folder).files) {
    const bool of_split = train ? holds(name, "train") : holds(name, "t10k") || holds(name, "test");
    if (!of_split || !holds(name, content) || !holds(name, "ubyte")) continue;
    if (!found) {
      found = name;
    } else if (!name.starts_with(*found + ".")) {  // Not just its archive or checksum.
      throw BadInput("{} holds both {} and {}; give each dataset a folder of its own",
                     (tree.root() / folder).string(), *found, name);
    }
  }
  return found;
}

/// The split's labels are still the file's own values.
void add_idx_split(Source& source, bool train) {
  const auto images = find_file(tree_of(source), "", "images", train);
  const auto labels = find_file(tree_of(source), "", "labels", train);
  if (!images && !labels) return;
  if (!images || !labels) {
    throw BadInput("{} has no file of {} beside it",
                   (source.root / images.value_or(labels.value_or(""))).string(),
                   images ? "labels" : "images");
  }
  source.files.insert(source.files.end(), {*images, *labels});
  SourceSplit& split = source.splits.emplace_back(SourceSplit{train ? "train" : "val"});
  for (const std::byte label : read_idx(source.root / *labels, 1).values) {
    split.origins.push_back(fmt::format("{}#{}", *images, split.origins.size()));
    split.columns["label"].push_back(std::to_integer<std::int32_t>(label));
  }
  const fs::path file = source.root / *images;
  const Shape shape = read_shape(open_stream(file).get(), file, 3);
  split.places.assign(split.origins.size(),
                      {.archive = std::ssize(source.files) - 2, .size = shape[1] * shape[2]});
  split.open = [file, count = std::ssize(split.origins)] { return open_images(file, count); };
}

/// The classes are the values that the training labels take, in rising order.
void number_classes(Source& source) {
  std::map<std::int32_t, std::int32_t> classes;
  for (const std::int32_t value : source.splits.front().columns["label"]) classes[value] = 0;
  for (auto& [value, number] : classes) {
    number = static_cast<std::int32_t>(source.class_names.size());
    source.class_names.push_back(std::to_string(value));
  }
  for (SourceSplit& split : source.splits) {
    std::vector<std::int32_t>& labels = split.columns["label"];
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (!classes.contains(labels[i])) {
        throw BadInput(
            "{} has the label {}, which no training image has; do the files belong together?",
            (source.root / split.origins[i]).string(), labels[i]);
      }
      labels[i] = classes[labels[i]];
    }
  }
}

}  // namespace

bool is_idx(Tree& tree, const std::string& folder) {
  return find_file(tree, folder, "images", true).has_value();
}

void read_idx_files(Source& source) {
  source.kind = "classify";
  add_idx_split(source, true);
  add_idx_split(source, false);
  number_classes(source);
  source.val_is_test = source.splits.size() > 1;
}

}  // namespace lockstep::data
