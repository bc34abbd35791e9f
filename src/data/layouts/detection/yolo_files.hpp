#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// The text files of a YOLO dataset.

namespace lockstep::data {

/// A `.data` file or a data.yaml. Paths are as written.
struct YoloDescription {
  struct Entry {
    std::string path;
    /// "FILE:LINE".
    std::string origin;
  };

  /// By split: lists of images, or folders.
  std::map<std::string, std::vector<Entry>> splits;
  /// The folder that the paths of `splits` are relative to; may be empty.
  std::string base;
  /// A description gives the class names, or the file that lists them, or neither.
  std::vector<std::string> names;
  Entry names_file;
  /// 0 if it is not stated.
  Index classes = 0;
  /// Whether keypoints follow each box.
  bool keypoints = false;
  std::vector<std::string> unused_keys;
};

bool is_yolo_description(const std::filesystem::path& file);
YoloDescription read_yolo_description(const std::filesystem::path& file);

struct YoloRules {
  /// 0 for any number.
  Index classes = 0;
  bool keypoints = false;
};

/// Judges by the first row alone. Numbers that are no fractions are too common to tell by, unless
/// the file is known to be of labels, whose reader is then to refuse them.
bool starts_with_yolo_row(std::string_view text, bool may_be_pixels);
/// Whether all rows have a box, and then as many points with their visibility.
bool are_pose_rows(std::string_view text);

/// The rows of a label file, in fractions. Counts what it mends in `mended`. Throws BadInput.
std::vector<Object> parse_yolo_labels(const std::string& text, const std::filesystem::path& file,
                                      const YoloRules& rules, std::map<std::string, Index>& mended);

}  // namespace lockstep::data
