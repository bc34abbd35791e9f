#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

#include "data/layouts/detection/finder.hpp"

// What the layouts for detection share. Paths are relative to the source's root, or absolute.

namespace lockstep::data {

inline constexpr std::size_t kMostClasses = 100'000;
/// Larger numbers are no places in an image, and their products could overflow.
inline constexpr double kLargestCoordinate = 1e9;

struct SplitNames {
  std::string split;
  /// What files and folders call the split, in order of preference.
  std::vector<std::string> names;
};

/// train, val and test.
const std::vector<SplitNames>& split_names();

/// The split that a file or its folder is named after, or "".
std::string split_named_in(const std::filesystem::path& path);
/// The split of each of these annotations. If none is named after one, it is "train".
NamedSplits splits_named_by(Source& source, const std::vector<std::filesystem::path>& files);

struct AnnotatedImage {
  std::filesystem::path origin;
  Annotation annotation;
};

using AnnotatedSplits = std::map<std::string, std::vector<AnnotatedImage>>;

void add_detection_splits(Source& source, AnnotatedSplits splits, Units units);

/// For an image whose format has no ids: its name as a number, or else as a string.
Annotation annotation_named_after(const std::filesystem::path& image);
std::string json_string(const std::string& text);

/// Finite, and nothing but the number. The decimal mark may be a comma.
std::optional<double> parse_number(std::string_view text);

struct Line {
  /// From 1.
  Index number = 0;
  std::string text;
};

/// The lines of `text` that are not blank, trimmed.
std::vector<Line> lines_of(const std::string& text);
/// The `lines_of` a file, which is added to those that the pack depends on.
std::vector<Line> read_lines(Source& source, const std::filesystem::path& file);
/// One name a line.
std::vector<std::string> read_class_names(Source& source, const std::filesystem::path& file);

/// Many small files, each as `read` gives it. The ranks share the reading. Collective.
std::vector<std::string> read_each(Source& source, const std::vector<std::filesystem::path>& files,
                                   std::string (*read)(const std::filesystem::path&));

/// Up to 64 KiB from each end of a file, without the zero bytes of UTF-16: enough to tell what kind
/// it is. Empty if it cannot be read.
std::string head_and_tail(const std::filesystem::path& file);

}  // namespace lockstep::data
