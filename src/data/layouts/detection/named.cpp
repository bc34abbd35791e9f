// Detection datasets whose files the user names, and that need not be recognised.

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/named_files.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/detection/yolo_files.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

bool is_json(const fs::path& file) {
  return lower_case(file.extension()) == ".json";
}

bool holds(const fs::path& root, const fs::path& path) {
  std::error_code ignored;
  return !path.empty() && fs::exists(root / path, ignored);
}

bool holds_any(const fs::path& root, const NamedSplits& splits) {
  return std::ranges::any_of(
      splits, [&](const auto& split) { return holds(root, split.second.annotations); });
}

/// The format of a source that is a file, or "".
std::string take_description(Source& source) {
  const fs::path file = source.root;
  if (!is_json(file) && !is_yolo_description(file)) return {};
  source.description = file.filename();
  source.root = file.has_parent_path() ? file.parent_path() : ".";
  // The other splits' files, and the images, may be in folders beside its own.
  const fs::path folder = fs::absolute(source.root).lexically_normal() / "";
  const std::string name = folder.parent_path().filename();
  if (is_json(file) && (lower_case(name) == "annotations" || lower_case(name) == "train")) {
    source.description = name / source.description;
    source.root = folder.parent_path().parent_path();
  }
  return is_json(file) ? "coco" : "yolo";
}

/// The format of the files that a recipe names, or "". That none of them is there is for
/// the caller to judge: see `absent_annotations`.
std::string take_named_files(Source& source, const AnnotationFiles& named) {
  if (!holds_any(source.root, named.splits)) return {};
  source.named = named;
  const bool coco = is_json(named.splits.begin()->second.annotations);
  for (const auto& [split, paths] : named.splits) {
    for (const fs::path& path : {paths.annotations, paths.images}) {
      if (path.empty() || holds(source.root, path)) continue;
      throw BadInput("there is no {}, which the recipe names for the split '{}'. Mend data.{}_{}",
                     (source.root / path).string(), split, split,
                     path == paths.images ? "images" : "annotations");
    }
    if (is_json(paths.annotations) != coco) {
      throw BadInput(
          "the recipe's data.*_annotations are partly COCO files and partly not; use one format");
    }
  }
  return coco ? "coco" : "voc";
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

bool list_named_detection(Source& source, const AnnotationFiles& named) {
  std::error_code ignored;
  source.format = fs::is_regular_file(source.root, ignored) ? take_description(source)
                                                            : take_named_files(source, named);
  if (list_named_text(source)) return true;
  if (source.format == "coco") list_coco(source);
  if (source.format == "voc") list_voc(source);
  if (source.format == "yolo") list_yolo(source);
  return !source.format.empty();
}

}  // namespace lockstep::data
