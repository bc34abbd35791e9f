// Chooses the reading of a source that explains its files.

#include "lockstep/data/layouts/source.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/layouts/named_files.hpp"
#include "lockstep/data/pack.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/leftovers.hpp"
#include "data/layouts/syntax/lines.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

struct DeclaredLayout {
  std::string_view format;
  std::string_view looks_like;
  bool (*recognises)(Tree&, const std::string&);
  void (*read)(Source&);
};

/// The most distinctive first.
constexpr std::array kDeclaredLayouts{
    DeclaredLayout{"market", "bounding_box_train/, query/ and bounding_box_test/", is_market,
                   read_identities},
    DeclaredLayout{"veri", "image_train/, image_query/ and image_test/", is_veri, read_identities},
    DeclaredLayout{"msmt", "list_train.txt, list_query.txt and list_gallery.txt", is_msmt,
                   read_identities},
    DeclaredLayout{"vehicleid", "image/ and train_test_split/test_list_800.txt", is_vehicleid,
                   read_identities},
    DeclaredLayout{"veriwild", "images/ and train_test_split/vehicle_info.txt", is_veriwild,
                   read_identities},
    DeclaredLayout{"csv", "a table with the columns path and identity", has_reid_tables,
                   read_identities},
    DeclaredLayout{"people", "train/, query/ and gallery/, with a folder for each person",
                   has_query_and_gallery, read_identities},
    DeclaredLayout{"idx", "train-images-idx3-ubyte[.gz] and its companions", is_idx,
                   read_idx_files},
    DeclaredLayout{"imagenet",
                   "ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar, unpacked or not",
                   is_imagenet, read_imagenet},
    DeclaredLayout{"imagenet", "two or more CLASS.tar files of images", has_class_archives,
                   read_imagenet},
    DeclaredLayout{"yolo", "a .data file or a data.yaml", has_yolo_description,
                   read_described_yolo},
};

constexpr std::array kReaders{
    Reader{"coco", "JSON files of images, annotations and categories", is_coco, read_coco},
    Reader{"voc", "an XML file for each image", is_voc, read_voc},
    Reader{"paddleocr", ".txt lists with an image and its words in JSON on each line", is_paddleocr,
           read_paddleocr},
    Reader{"pytorchocr", "JSON files with a data_list of img_name", is_pytorchocr, read_pytorchocr},
    Reader{"mmocr", "JSON files with a data_list of img_path", is_mmocr, read_mmocr},
    Reader{"icdar", "a file of words' outlines for each image, as gt_IMAGE.txt", is_icdar,
           read_icdar},
    Reader{"yolo", "a .txt file of boxes in fractions for each image", is_yolo, read_yolo},
    Reader{"cvat", "CVAT's annotations.xml", is_cvat, read_cvat},
    Reader{"labelme", "LabelMe's JSON file for each image", is_labelme, read_labelme},
    Reader{"boxes", "a table with the columns path, class, xmin, ymin, xmax and ymax", is_box_table,
           read_box_tables},
    Reader{"folders", "two or more CLASS/ folders of images, or train/CLASS/ and val/CLASS/",
           nullptr, read_class_folders},
    Reader{"classes", "a table with the columns path and class", is_class_table, read_class_tables},
};

/// A folder with more children than this is no wrapper around an unpacked archive.
constexpr std::size_t kMostChildrenSearched = 32;
constexpr int kMostWrappers = 8;
constexpr std::size_t kLeftoversShown = 10;

std::string describe_layouts(const std::string& format) {
  std::string text;
  const auto describe = [&](const auto& layout) {
    if (!format.empty() && format != layout.format) return;
    text += fmt::format("\n  {}: {}", layout.format, layout.looks_like);
  };
  std::ranges::for_each(kDeclaredLayouts, describe);
  std::ranges::for_each(kReaders, describe);
  return text;
}

/// In the root or one folder down, or further while each folder holds only one.
std::optional<std::pair<const DeclaredLayout*, std::string>> find_declared(
    Tree& tree, const std::string& format) {
  std::vector<std::string> folders{""};
  for (int depth = 0; depth < kMostWrappers && folders.size() <= kMostChildrenSearched; ++depth) {
    std::optional<std::pair<const DeclaredLayout*, std::string>> found;
    for (const std::string& folder : folders) {
      const auto* const layout = std::ranges::find_if(kDeclaredLayouts, [&](const auto& one) {
        return (format.empty() || format == one.format) && one.recognises(tree, folder);
      });
      if (layout == kDeclaredLayouts.end()) continue;
      if (found) {
        throw BadInput("{} and {} both look like datasets; name one of them",
                       (tree.root() / found->second).string(), (tree.root() / folder).string());
      }
      found.emplace(layout, folder);
    }
    if (found || folders.size() != 1) return found;
    const std::string parent = std::exchange(folders, {}).front();
    for (const std::string& name : tree.listing(parent).folders)
      folders.push_back(joined(parent, name));
  }
  return std::nullopt;
}

/// Each labelled image of each split, with its number of objects or the first image of its class.
std::map<std::string, std::string> gist_of_reading(const Source& source) {
  std::map<std::string, std::string> gist;
  for (const SourceSplit& split : source.splits) {
    const auto labels = split.columns.find("label");
    std::map<std::int32_t, std::string> firsts;
    for (std::size_t i = 0; labels != split.columns.end() && i < split.origins.size(); ++i) {
      std::string& first = firsts.try_emplace(labels->second[i], split.origins[i]).first->second;
      first = std::min(first, split.origins[i]);
    }
    for (std::size_t i = 0; i < split.origins.size(); ++i) {
      if (firsts.empty() && split.annotations[i].objects.empty()) continue;
      gist[split.name + ' ' + split.origins[i]] =
          firsts.empty() ? source.kind + std::to_string(split.annotations[i].objects.size())
                         : firsts.at(labels->second[i]);
    }
  }
  return gist;
}

/// Whether images that share a class in one reading do so in the other.
bool have_same_classes(const Source& first, const Source& second) {
  const auto labels_of = [](const Source& source) {
    std::map<std::string_view, std::int32_t> labels;
    for (const SourceSplit& split : source.splits) {
      for (std::size_t i = 0; i < split.origins.size(); ++i)
        labels[split.origins[i]] = split.columns.at("label")[i];
    }
    return labels;
  };
  const auto theirs = labels_of(second);
  std::map<std::int32_t, std::int32_t> forth;
  std::map<std::int32_t, std::int32_t> back;
  for (const auto& [image, label] : labels_of(first)) {
    const auto other = theirs.find(image);
    if (other == theirs.end()) continue;
    if (forth.emplace(label, other->second).first->second != other->second ||
        back.emplace(other->second, label).first->second != label) {
      return false;
    }
  }
  return true;
}

std::string describe_reading(const Source& source) {
  std::vector<std::string> sizes;
  sizes.reserve(source.splits.size());
  for (const SourceSplit& split : source.splits) {
    sizes.push_back(fmt::format("{} {}", split.name, split.origins.size()));
  }
  const bool has_files = source.format != "folders";
  return fmt::format("\n  --format {}: {}{}{}", source.format, fmt::join(sizes, ", "),
                     has_files ? ", from files such as " : "",
                     has_files ? source.survey->forms.at(source.format).front() : "");
}

/// A sentence, if the source looks like class folders but for their number, or has label files
/// that no reader claims.
std::string hint_on_no_dataset(Source& source) {
  for (const std::string_view form : {kUnknownLabels, kUnknownList}) {
    if (files_of(source, form).empty()) continue;
    const std::string& file = files_of(source, form).front();
    const std::string text = head_and_tail(source.root / file);
    const std::string fault =
        has_bare_coordinates(text, file)
            ? "its x and y could be a box's corner or its centre. If they are the top left corner, "
              "rename them to xmin and ymin"
            : fault_of_flag_table(text);
    return fmt::format("{} may hold labels, but {}. ", file,
                       fault.empty() ? "is in no form that Lockstep reads" : fault);
  }
  Tree& tree = tree_of(source);
  const std::vector<std::string>& children = tree.listing("").folders;
  if (children.size() != 1 || tree.images_in(children.front()).empty()) return {};
  return fmt::format(
      "If '{}' is a class, it is the only one, and training and scoring need two. Add a folder "
      "with images of another, or run `predict` on these. ",
      children.front());
}

/// Lets each reader that finds files of its own read them.
class Chooser {
 public:
  Chooser(Source blank, std::string format)
      : blank_(std::move(blank)), format_(std::move(format)) {}

  /// Nothing if no reader finds a dataset.
  std::optional<Source> choose() {
    // No other reading can give an image several classes.
    if (blank_.wants_multi_label && format_.empty() && !files_of(blank_, "classes").empty()) {
      format_ = "classes";
    }
    std::vector<const Reader*> claimants;
    for (const Reader& reader : kReaders) {
      if (reader.claims == nullptr || files_of(blank_, reader.format).empty()) continue;
      (format_.empty() || format_ == reader.format) ? claimants.push_back(&reader)
                                                    : void(other_forms_.emplace(reader.format));
    }
    if (format_ == "folders")
      other_forms_.insert({std::string(kUnknownLabels), std::string(kUnknownList)});
    std::optional<Source> folders = read_folders(claimants.empty());
    std::vector<Source> readings;
    readings.reserve(claimants.size() + 1);
    for (const Reader* reader : claimants) {
      readings.push_back(read_or_hint(*reader, claimants.size() > 1 || folders.has_value()));
    }
    const auto is_empty = [](const Source& source) { return source.splits.empty(); };
    // Its faults then say why.
    if (!readings.empty() && !folders && std::ranges::all_of(readings, is_empty)) {
      return std::move(readings.front());
    }
    std::erase_if(readings, is_empty);
    if (readings.empty()) return folders;
    if (folders && agree(*folders, readings)) return folders;
    const bool labels_agree = readings.size() == 1 || agree(readings.front(), readings);
    if (labels_agree && (!folders || says_more(readings.front(), *folders)))
      return std::move(readings.front());
    if (folders) readings.push_back(*folders);
    refuse(readings);
  }

  const std::set<std::string>& other_forms() const { return other_forms_; }

 private:
  Source read(const Reader& reader) const {
    Source source = blank_;
    source.format = reader.format;
    source.is_format_named = !format_.empty();
    reader.read(source);
    return source;
  }

  std::optional<Source> read_folders(bool is_alone) const {
    if (!format_.empty() && format_ != "folders") return std::nullopt;
    try {
      Source source = read(*find_reader("folders"));
      if (!source.splits.empty()) return source;
    } catch (const BadInput&) {
      // It has walked the tree already, so every rank is here.
      if (is_alone) throw;
    }
    return std::nullopt;
  }

  Source read_or_hint(const Reader& reader, bool has_rivals) const {
    try {
      return read(reader);
    } catch (const BadInput& fault) {
      if (!has_rivals) throw;
      throw BadInput(
          "{}\nThat is in the format {}. If the dataset is in another, name that with `lockstep "
          "pack --format`.",
          fault.what(), reader.format);
    }
  }

  /// If they do, the files of `readings` are only copies.
  bool agree(const Source& source, const std::vector<Source>& readings) {
    const auto gist = gist_of_reading(source);
    const auto differs = [&](const Source& other) { return gist_of_reading(other) != gist; };
    if (std::ranges::any_of(readings, differs)) return false;
    for (const Source& other : readings) {
      if (&other != &source) other_forms_.insert(other.format);
    }
    return true;
  }

  /// Label files do if they explain most of the images, unless they only may hold classes.
  bool says_more(Source& source, const Source& folders) const {
    if (source.format == "classes" && source.survey->has_guessed_classes &&
        !have_same_classes(source, folders)) {
      return false;
    }
    return !account_for_files(source, other_forms_).are_most_images;
  }

  [[noreturn]] void refuse(const std::vector<Source>& readings) const {
    std::string choices;
    for (const Source& source : readings) choices += describe_reading(source);
    throw BadInput(
        "{} can be read in several ways, which differ. Choose one for `lockstep pack`, or move the "
        "other files away:{}",
        blank_.root.string(), choices);
  }

  Source blank_;
  std::string format_;
  std::set<std::string> other_forms_;
};

void account_for_leftovers(Source& source, const std::set<std::string>& other_forms,
                           bool skip_bad) {
  Leftovers leftovers = account_for_files(source, other_forms);
  std::vector<std::string>& unexplained = leftovers.unexplained;
  // Where labels have lost their images, those faults come first.
  if (!unexplained.empty() && !skip_bad && source.faults.empty()) {
    const bool has_more = unexplained.size() > kLeftoversShown;
    unexplained.resize(std::min(unexplained.size(), kLeftoversShown));
    throw BadInput(
        "read in the layout {}, {} has files left over. Move them away, name the dataset's own "
        "folder or `pack --format`, or leave them out with --skip-bad:\n  {}{}",
        source.format, source.root.string(), fmt::join(unexplained, "\n  "),
        has_more ? "\n  and more" : "");
  }
  std::ranges::move(unexplained, std::back_inserter(source.faults));
  std::ranges::move(leftovers.notes, std::back_inserter(source.notes));
  source.stray_files += leftovers.stray_files;
}

Source finished(Source source) {
  constexpr std::array<std::string_view, 3> kTakeClassLists{"voc", "labelme", "boxes"};
  if (!source.named.class_list.empty() && std::ranges::count(kTakeClassLists, source.format) == 0) {
    throw BadInput(
        "data.class_list has no effect on {}, whose {} layout names its own classes. Add --set "
        "data.class_list=null",
        source.root.string(), source.format);
  }
  if (!source.val_labels.empty()) {
    throw BadInput("--val-labels has no use: {} has no flat val folder or tar file",
                   source.root.string());
  }
  for (std::string& name : source.class_names) name = spelt_out(name);
  if (source.kind != "reid") note_lookalikes(source, "classes", source.class_names);
  for (const auto& [what, count] : source.mended) {
    if (count > 0) source.notes.push_back(fmt::format("{}: {}.", what, count));
  }
  if (source.stray_files > 0) {
    source.notes.push_back(fmt::format("Stray files ignored: {}.", source.stray_files));
  }
  source.survey.reset();
  source.unused.clear();
  return source;
}

/// Nothing if the source has no such layout.
std::optional<Source> read_declared(Source source, const std::string& format) {
  Tree& tree = tree_of(source);
  const auto found = find_declared(tree, format);
  // Its validation images may then have any names.
  if (!found && (format != "imagenet" || !tree.folder("train"))) return std::nullopt;
  if (found) tree.descend(found->second);
  source.root = tree.root();
  source.format = found ? found->first->format : format;
  source.is_declared = true;
  (found ? found->first->read : read_imagenet)(source);
  return source;
}

}  // namespace

std::span<const Reader> readers() {
  return kReaders;
}

const Reader* find_reader(std::string_view format) {
  const auto* const found = std::ranges::find(kReaders, format, &Reader::format);
  return found == kReaders.end() ? nullptr : found;
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  const auto add = [&](const auto& layout) {
    if (std::ranges::count(names, layout.format) == 0) names.emplace_back(layout.format);
  };
  std::ranges::for_each(kDeclaredLayouts, add);
  std::ranges::for_each(kReaders, add);
  return names;
}

void survey_from(Source& source, const fs::path& root) {
  source.root = root;
  source.survey = std::make_shared<Survey>(root, *source.pack_ranks);
}

Source list_source(const fs::path& folder, const PackOptions& options,
                   const PackRanks& pack_ranks) {
  Source blank{.pack_ranks = &pack_ranks,
               .datasets = options.datasets,
               .wants_multi_label = options.multi_label};
  survey_from(blank, folder);
  if (Source named = blank; read_named_files(named, options.annotation_files)) {
    return finished(std::move(named));
  }
  std::string format =
      options.format.empty() && !options.val_labels.empty() ? "imagenet" : options.format;
  if (describe_layouts(format).empty()) {
    throw BadInput("there is no dataset format '{}'. The formats are:{}", format,
                   describe_layouts({}));
  }
  if (Source chosen = blank; read_chosen_identities(chosen)) return finished(std::move(chosen));
  if (std::error_code ignored; fs::is_regular_file(folder, ignored)) {
    throw BadInput(
        "{} is a file; name the dataset's folder, a file that labels all its images, or a YOLO "
        "description. Unpack an archive first, unless it is one of ImageNet's tar files",
        folder.string());
  }
  if (const std::string& fault = tree_of(blank).fault(""); !fault.empty())
    throw BadInput("{}", fault);
  const std::string absent = absent_annotations(folder, options.annotation_files);
  blank.val_labels = options.val_labels;
  if (absent.empty()) blank.named.class_list = options.annotation_files.class_list;

  blank.wants_identities = format == "people" || (format.empty() && options.as_identities);
  std::optional<Source> source = read_declared(blank, format);
  Chooser chooser(blank, format == "people" ? "folders" : format);
  if (!source && (format.empty() || format == "people" || find_reader(format) != nullptr)) {
    look_above_for_images(blank);
    source = chooser.choose();
  }
  if (source && source->format == "folders" && blank.wants_identities)
    read_classes_as_people(*source);
  if (!source || (source->splits.empty() && source->faults.empty())) {
    throw BadInput("found no dataset in {}. {}Looked for:{}", folder.string(),
                   absent.empty() ? hint_on_no_dataset(blank) : absent + ". ",
                   describe_layouts(format));
  }
  account_for_leftovers(*source, chooser.other_forms(), options.skip_bad);
  return finished(std::move(*source));
}

}  // namespace lockstep::data
