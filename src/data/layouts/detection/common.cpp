#include "data/layouts/detection/common.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <sstream>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr Index kFilesReadAtOnce = 256;

/// Names repeat across folders, and detections must say which image is meant.
void make_ids_unique(std::vector<AnnotatedImage>& images) {
  std::set<std::string> ids;
  for (const AnnotatedImage& image : images) ids.insert(image.annotation.id);
  if (ids.size() == images.size()) return;
  for (AnnotatedImage& image : images) image.annotation.id = json_string(image.origin);
}

void check_class_names(const Source& source) {
  if (source.class_names.empty()) {
    throw BadInput("the {} dataset in {} has no class and no box", source.format,
                   source.root.string());
  }
  for (const std::string& name : source.class_names) {
    const auto is_control = [](unsigned char letter) { return letter < ' ' && letter != '\t'; };
    if (!name.empty() && std::ranges::none_of(name, is_control)) continue;
    throw BadInput(
        "the dataset in {} has a class {:.100}. Give it a name without control characters",
        source.root.string(), json_string(name));
  }
}

}  // namespace

const std::vector<SplitNames>& split_names() {
  static const std::vector<SplitNames> all{{"train", {"train", "trainval", "training"}},
                                           {"val", {"val", "valid", "validation"}},
                                           {"test", {"test"}}};
  return all;
}

std::string split_named_in(const fs::path& path) {
  for (const fs::path& part : {path.filename(), path.parent_path().filename()}) {
    for (const auto& [split, ignored] : split_names()) {
      if (lower_case(part).find(split) != std::string::npos) return split;
    }
  }
  return {};
}

NamedSplits splits_named_by(Source& source, const std::vector<fs::path>& files) {
  const bool any_named = std::ranges::any_of(
      files, [](const fs::path& file) { return !split_named_in(file).empty(); });
  NamedSplits splits;
  for (const fs::path& file : files) {
    const std::string split = any_named ? split_named_in(file) : "train";
    if (split.empty()) {
      source.notes.push_back(
          fmt::format("{} is named after no split, and not used.", file.string()));
    } else if (!splits.emplace(split, NamedSplit{.annotations = file}).second) {
      throw BadInput(
          "{}: {} and {} could both be the split '{}'. Name the training file instead of the "
          "folder, or set data.{}_annotations in the recipe",
          source.root.string(), splits[split].annotations.string(), file.string(), split, split);
    }
  }
  return splits;
}

void add_detection_splits(Source& source, AnnotatedSplits splits, Units units) {
  source.kind = "detect";
  for (const auto& [name, ignored] : split_names()) {
    if (splits[name].empty()) continue;
    make_ids_unique(splits[name]);
    SourceSplit& split = source.splits.emplace_back(SourceSplit{.name = name, .units = units});
    for (AnnotatedImage& image : splits[name]) {
      source.files.push_back(image.origin);
      split.origins.push_back(image.origin);
      split.annotations.push_back(std::move(image.annotation));
    }
  }
  if (source.splits.empty() && source.faults.empty()) {
    throw BadInput("the {} dataset in {} lists no image", source.format, source.root.string());
  }
  if (!source.splits.empty()) check_class_names(source);
}

Annotation annotation_named_after(const fs::path& image) {
  const std::string stem = image.stem();
  const char* end = stem.data() + stem.size();
  std::uint32_t number = 0;
  const auto [stop, error] = std::from_chars(stem.data(), end, number);
  const bool is_number = error == std::errc() && stop == end;
  return {.id = is_number ? std::to_string(number) : json_string(stem), .file = image.filename()};
}

std::optional<double> parse_number(std::string_view text) {
  std::string digits(trimmed(text));
  if (digits.starts_with('+')) digits.erase(0, 1);
  std::ranges::replace(digits, ',', '.');
  const char* end = digits.data() + digits.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::vector<Line> lines_of(const std::string& text) {
  std::vector<Line> lines;
  std::istringstream stream(text);
  Index number = 1;
  for (std::string line; std::getline(stream, line); ++number) {
    if (!trimmed(line).empty()) lines.push_back({number, std::string(trimmed(line))});
  }
  return lines;
}

std::vector<Line> read_lines(Source& source, const fs::path& file) {
  source.files.push_back(file);
  return lines_of(io::read_text(source.root / file));
}

std::vector<std::string> read_class_names(Source& source, const fs::path& file) {
  std::vector<std::string> names;
  for (Line& line : read_lines(source, file)) names.push_back(std::move(line.text));
  if (names.empty() || names.size() > kMostClasses) {
    throw BadInput("{} has {} lines; it must name from 1 to {} classes, one a line",
                   (source.root / file).string(), names.size(), kMostClasses);
  }
  return names;
}

std::vector<std::string> read_each(Source& source, const std::vector<fs::path>& files,
                                   std::string (*read)(const fs::path&)) {
  const Index count = std::ssize(files);
  const auto read_block = [&](Index block) {
    WorkResult found;
    const Index first = block * kFilesReadAtOnce;
    for (Index i = first; i < std::min(first + kFilesReadAtOnce, count); ++i) {
      found.texts.push_back(read(source.root / files[i]));
    }
    return found;
  };
  std::vector<std::string> texts;
  for (WorkResult& block :
       source.pack_ranks->share(ceil_div(count, kFilesReadAtOnce), read_block)) {
    std::ranges::move(block.texts, std::back_inserter(texts));
  }
  source.files.insert(source.files.end(), files.begin(), files.end());
  return texts;
}

std::string head_and_tail(const fs::path& file) {
  constexpr std::uint64_t kBytes = 65536;
  try {
    const io::InputFile input(file);
    const std::uint64_t head = std::min(kBytes, input.size());
    const std::uint64_t tail = std::min(kBytes, input.size() - head);
    std::string text(head + tail, 0);
    const std::span bytes = std::as_writable_bytes(std::span(text));
    input.read(0, bytes.first(head));
    input.read(input.size() - tail, bytes.last(tail));
    std::erase(text, '\0');
    std::ranges::replace(text, '\r', '\n');
    return text;
  } catch (const BadInput&) {
    return {};
  }
}

}  // namespace lockstep::data
