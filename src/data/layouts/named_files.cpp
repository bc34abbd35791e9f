// Datasets whose label files the user names, and that need not be recognised.

#include "lockstep/data/layouts/named_files.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/detection/yolo_files.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"
#include "data/layouts/survey/pairs.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

bool has_path(const fs::path& root, const fs::path& path) {
  std::error_code ignored;
  return !path.empty() && fs::exists(root / path, ignored);
}

bool holds_any(const fs::path& root, const NamedSplits& splits) {
  return std::ranges::any_of(
      splits, [&](const auto& split) { return has_path(root, split.second.annotations); });
}

/// Of a file that labels many images, a list of them, or a folder of label files.
std::string format_of_named(Source& source, const std::string& path) {
  std::string form = tree_of(source).folder(path)
                         ? form_of(source, first_label_in(source, path), true)
                         : form_of(source, path);
  if (find_reader(form) != nullptr) return form;
  // That reader then says what is wrong with it.
  return extension_of(path) == ".json" ? "coco" : "voc";
}

bool read_named_file(Source& source) {
  const fs::path file = source.root;
  const bool is_description = is_yolo_description(file);
  if ((!is_description && !may_hold_labels(file.filename().native())) || is_reid_table(file))
    return false;
  source.description = file.filename();
  survey_from(source, file.has_parent_path() ? file.parent_path() : ".");
  if (is_description) {
    source.format = "yolo";
    read_described_yolo(source);
    return true;
  }
  // The other splits' files, and the images, may be in folders beside its own.
  const fs::path folder = (fs::absolute(source.root).lexically_normal() / "").parent_path();
  const std::string name = lower_case(folder.filename());
  if (name == "annotations" || name == "train") {
    source.description = folder.filename() / source.description;
    survey_from(source, folder.parent_path());
  }
  look_above_for_images(source);
  source.format = format_of_named(source, source.description);
  // These have a file for each image.
  for (const char* format : {"voc", "yolo", "labelme", "icdar"}) {
    if (source.format == format) return false;
  }
  find_reader(source.format)->read(source);
  return true;
}

/// That none of the files is there is for the caller to judge: see `absent_annotations`.
bool read_recipes_files(Source& source, const AnnotationFiles& named) {
  if (!holds_any(source.root, named.splits)) return false;
  source.named = named;
  for (const auto& [split, paths] : named.splits) {
    for (const fs::path& path : {paths.annotations, paths.images}) {
      if (path.empty() || has_path(source.root, path)) continue;
      throw BadInput("there is no {}, which the recipe names for the split '{}'. Mend data.{}_{}",
                     (source.root / path).string(), split, split,
                     path == paths.images ? "images" : "annotations");
    }
    const std::string format = format_of_named(source, tidy_path(paths.annotations.native()));
    if (!source.format.empty() && format != source.format) {
      throw BadInput(
          "the recipe's data.*_annotations are partly {} files and partly {}; use one format",
          source.format, format);
    }
    source.format = format;
  }
  look_above_for_images(source);
  find_reader(source.format)->read(source);
  return true;
}

}  // namespace

std::string absent_annotations(const fs::path& root, const AnnotationFiles& named) {
  std::error_code ignored;
  if (named.splits.empty() || fs::is_regular_file(root, ignored) || holds_any(root, named.splits)) {
    return {};
  }
  return fmt::format("The recipe's annotations, such as {}, are not there",
                     named.splits.begin()->second.annotations.string());
}

bool read_named_files(Source& source, const AnnotationFiles& named) {
  std::error_code ignored;
  return fs::is_regular_file(source.root, ignored) ? read_named_file(source)
                                                   : read_recipes_files(source, named);
}

}  // namespace lockstep::data
