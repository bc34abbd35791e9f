#include "lockstep/data/layouts/source.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/layouts/named_files.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

struct Layout {
  std::string_view format;
  std::string_view looks_like;
  bool (*recognises)(const fs::path&);
  void (*list)(Source&);
};

/// The most distinctive first.
constexpr std::array kLayouts{
    Layout{"market", "bounding_box_train/, query/ and bounding_box_test/", is_market,
           list_identities},
    Layout{"veri", "image_train/, image_query/ and image_test/", is_veri, list_identities},
    Layout{"msmt", "list_train.txt, list_query.txt and list_gallery.txt", is_msmt, list_identities},
    Layout{"csv", "a .csv file with the columns path, identity and camera", has_reid_tables,
           list_identities},
    Layout{"idx", "train-images-idx3-ubyte[.gz] and its companions", is_idx, list_idx},
    Layout{"imagenet", "ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar, unpacked or not",
           is_imagenet, list_imagenet},
    Layout{"yolo", "a .data file or a data.yaml", has_yolo_description, list_yolo},
    Layout{"coco", "annotations/*.json, or a COCO file beside the images", is_coco, list_coco},
    Layout{"voc", "Annotations/*.xml, lists of IMAGE XML, or XML files beside the images", is_voc,
           list_voc},
    Layout{"paddleocr", ".txt lists with an image and its words in JSON on each line", is_paddleocr,
           list_paddleocr},
    Layout{"pytorchocr", ".json files with a data_list", is_pytorchocr, list_pytorchocr},
    Layout{"icdar", "folders of gt_IMAGE.txt files, and of their images", is_icdar, list_icdar},
    Layout{"yolo", "images/ and labels/, or label files beside the images", has_yolo_labels,
           list_yolo},
    Layout{"folders", "train/CLASS/ and val/CLASS/", has_split_class_folders,
           list_split_class_folders},
    Layout{"folders", "two or more CLASS/ folders of images", has_class_folders,
           list_class_folders},
    Layout{"imagenet", "two or more CLASS.tar files of images", has_class_archives, list_imagenet},
};

/// A folder with more children than this is no wrapper around an unpacked archive.
constexpr std::size_t kMostChildrenSearched = 32;

std::optional<fs::path> find_root(const fs::path& folder, const Layout& layout) {
  if (layout.recognises(folder)) return folder;
  const std::vector<std::string> children = list_folder(folder).folders;
  if (children.size() > kMostChildrenSearched) return std::nullopt;
  std::optional<fs::path> root;
  for (const std::string& child : children) {
    const fs::path candidate = folder / child;
    if (::access(candidate.c_str(), R_OK | X_OK) != 0 || !layout.recognises(candidate)) continue;
    if (root) {
      throw BadInput("{} and {} both look like datasets; name one of them", root->string(),
                     candidate.string());
    }
    root = candidate;
  }
  return root;
}

std::string describe_layouts(const std::string& format) {
  std::string text;
  for (const Layout& layout : kLayouts) {
    if (format.empty() || format == layout.format) {
      text += fmt::format("\n  {}: {}", layout.format, layout.looks_like);
    }
  }
  return text;
}

/// A sentence, if `folder` looks like class folders but for their number.
std::string hint_on_one_class(const fs::path& folder) {
  const std::vector<std::string> children = list_folder(folder).folders;
  if (children.size() != 1) return {};
  const fs::path only = folder / children.front();
  const auto is_image = [&](const std::string& name) { return io::is_image_file(only / name); };
  if (::access(only.c_str(), R_OK) != 0 ||
      std::ranges::none_of(list_folder(only).files, is_image)) {
    return {};
  }
  return fmt::format(
      "If '{}' is a class, it is the only one, and training and scoring need two. Add a folder "
      "with images of another, or run `predict` on these. ",
      children.front());
}

void require_use_of_class_list(const Source& source) {
  if (source.named.class_list.empty() || source.format == "voc") return;
  throw BadInput(
      "data.class_list has no effect on {}, whose {} layout names its own classes. Add --set "
      "data.class_list=null",
      source.root.string(), source.format);
}

Source with_counts(Source source) {
  if (source.kind != "reid") note_lookalikes(source, "classes", source.class_names);
  for (const auto& [what, count] : source.mended) {
    if (count > 0) source.notes.push_back(fmt::format("{}: {}.", what, count));
  }
  if (source.stray_files > 0) {
    source.notes.push_back(fmt::format("Stray files ignored: {}.", source.stray_files));
  }
  return source;
}

}  // namespace

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const Layout& layout : kLayouts) {
    if (std::ranges::count(names, layout.format) == 0) names.emplace_back(layout.format);
  }
  return names;
}

Source list_source(const fs::path& folder, const PackOptions& options,
                   const PackRanks& pack_ranks) {
  if (Source named{.root = folder, .pack_ranks = &pack_ranks};
      list_named_detection(named, options.annotation_files)) {
    require_use_of_class_list(named);
    return with_counts(std::move(named));
  }
  const std::string format =
      options.format.empty() && !options.val_labels.empty() ? "imagenet" : options.format;
  if (describe_layouts(format).empty()) {
    throw BadInput("there is no dataset format '{}'. The formats are:{}", format,
                   describe_layouts({}));
  }
  if (Source chosen{.root = folder, .pack_ranks = &pack_ranks, .datasets = options.datasets};
      list_chosen_identities(chosen)) {
    return with_counts(std::move(chosen));
  }
  if (std::error_code ignored; fs::is_regular_file(folder, ignored)) {
    throw BadInput(
        "{} is a file; name the dataset's folder, a COCO file or a YOLO description. Unpack an "
        "archive first, unless it is one of ImageNet's tar files",
        folder.string());
  }
  const std::string absent = absent_annotations(folder, options.annotation_files);
  for (const Layout& layout : kLayouts) {
    if (!format.empty() && format != layout.format) continue;
    const std::optional<fs::path> root = find_root(folder, layout);
    if (!root) continue;
    Source source{std::string(layout.format), *root, &pack_ranks, options.val_labels,
                  options.datasets};
    if (absent.empty()) source.named.class_list = options.annotation_files.class_list;
    layout.list(source);
    if (source.splits.empty() && source.faults.empty()) break;
    if (!source.val_labels.empty()) {
      throw BadInput("--val-labels has no use: {} has no flat val folder or tar file",
                     root->string());
    }
    require_use_of_class_list(source);
    return with_counts(std::move(source));
  }
  throw BadInput("found no dataset in {} or one folder down. {}Looked for:{}", folder.string(),
                 absent.empty() ? hint_on_one_class(folder) : absent + ". ",
                 describe_layouts(format));
}

}  // namespace lockstep::data
