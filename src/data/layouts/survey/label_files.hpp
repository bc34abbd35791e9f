#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

#include "data/layouts/survey/tree.hpp"

// What each text file of a source is. Its form is the format of the reader that claims it, or else
// one of the constants below, or else empty.

namespace lockstep::data {

/// Images, or their names, one a line, in a file that is named after a split.
inline constexpr std::string_view kSplitList = "split list";
/// A table that gives each image a split, and nothing else.
inline constexpr std::string_view kSplitTable = "split table";
inline constexpr std::string_view kClassList = "class list";
/// An empty file that is named after an image.
inline constexpr std::string_view kBlankLabels = "blank";
/// No reader claims it, but it is named after an image.
inline constexpr std::string_view kUnknownLabels = "unknown labels";
/// No reader claims it, but it names images.
inline constexpr std::string_view kUnknownList = "unknown list";

/// Enough of a file to tell its form.
struct Glance {
  std::string path;
  /// In lower case, with its dot.
  std::string extension;
  /// As `head_and_tail` gives it.
  std::string text;
  /// Whether it is named after an image.
  bool is_namesake = false;
  Source* source = nullptr;

  bool has(std::string_view words) const { return text.find(words) != std::string::npos; }
  bool is_json_object() const { return extension == ".json" && text.find('{') < text.find('['); }
};

/// What the readers of one source share.
struct Survey {
  Survey(std::filesystem::path root, const PackRanks& ranks) : tree(std::move(root), ranks) {}

  Tree tree;
  /// Where images are looked for: the root or, if that is only the labels' folder, the one above.
  std::string image_scope;
  /// The files of each form, in the tree's order; see `files_of`.
  std::map<std::string, std::vector<std::string>, std::less<>> forms;
  bool has_forms = false;
  /// Whether a table was read whose column of classes no heading names.
  bool has_guessed_classes = false;
};

inline Tree& tree_of(const Source& source) {
  return source.survey->tree;
}

/// For a source that may be only the labels' folder: if it has no image, they are looked for in the
/// folder above. Walks.
void look_above_for_images(Source& source);

/// By its extension.
bool may_hold_labels(std::string_view name);
bool is_class_list_name(std::string_view name);

/// The name of the image that a label file is for: its own stem or, if an image has that name, the
/// stem without what some datasets put before it, as `gt_`. Walks.
std::string image_named_by(Source& source, const std::string& file);
/// Whether any image has the name at the end of `path`. Walks.
bool has_image_named(Source& source, const std::string& path);

/// The form of one file. It may walk.
std::string form_of(Source& source, const std::string& file, bool is_namesake = false);
/// Walks. Many files that are alike in folder and extension are judged by a sample.
const std::vector<std::string>& files_of(Source& source, std::string_view form);

}  // namespace lockstep::data
