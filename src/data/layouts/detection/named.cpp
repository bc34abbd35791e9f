// Detection datasets whose files the user names, and that need not be recognised.

#include <algorithm>

#include "lockstep/base/error.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/detection/yolo_files.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

bool is_json(const fs::path& file) {
  return lower_case(file.extension()) == ".json";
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

/// The format of the files that a recipe names, or "". A recipe travels with its checkpoints to
/// other datasets, so it is no fault if none of them is there.
std::string take_named_files(Source& source, const AnnotationFiles& named) {
  const auto exists = [&](const fs::path& path) {
    std::error_code ignored;
    return !path.empty() && fs::exists(source.root / path, ignored);
  };
  if (std::ranges::none_of(named.splits,
                           [&](const auto& split) { return exists(split.second.annotations); })) {
    return {};
  }
  source.named = named;
  const bool coco = is_json(named.splits.begin()->second.annotations);
  for (const auto& [split, paths] : named.splits) {
    for (const fs::path& path : {paths.annotations, paths.images}) {
      if (path.empty() || exists(path)) continue;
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
