// An XML file for each image: as Pascal VOC lays them out, as PaddleDetection lists them, or beside
// their images.

#include <algorithm>
#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/detection/voc_file.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFilesHeldPerRank = 256;

struct Member {
  fs::path xml;
  /// The image itself if `listed`, or else its folder.
  fs::path image;
  bool listed = false;
};

fs::path xml_folder(Finder& finder, const fs::path& parent) {
  const auto own = finder.folder(parent, {"annotations", "annotation", "xmls", "xml", "labels"});
  return own && !finder.files(*own, ".xml").empty() ? *own : parent;
}

fs::path voc_image_folder(Finder& finder, const fs::path& parent) {
  return finder.folder(parent, {"jpegimages", "images", "imgs", "img"}).value_or(parent);
}

/// A line `IMAGE XML`.
bool is_pair(const std::string& line) {
  return lower_case(line).ends_with(".xml") && line.find_first_of(" \t") != std::string::npos;
}

bool holds_voc_files(Finder& finder, const fs::path& root, const fs::path& parent) {
  const std::vector<fs::path> files = finder.files(xml_folder(finder, parent), ".xml");
  return std::ranges::any_of(
      std::span(files).first(std::min<std::size_t>(files.size(), 8)), [&](const fs::path& file) {
        return head_and_tail(root / file).find("<annotation") != std::string::npos;
      });
}

std::optional<fs::path> list_named(Finder& finder, const fs::path& folder,
                                   const SplitNames& split) {
  for (const std::string& name : split.names) {
    if (auto file = finder.file(folder / (name + ".txt"))) return file;
  }
  return std::nullopt;
}

/// PaddleDetection's, which pair each image with its XML file.
NamedSplits paired_lists(Finder& finder, const fs::path& root) {
  NamedSplits lists;
  for (const SplitNames& split : split_names()) {
    const auto file = list_named(finder, {}, split);
    if (file && lower_case(head_and_tail(root / *file)).find(".xml") != std::string::npos) {
      lists[split.split].annotations = *file;
    }
  }
  return lists;
}

/// A list file or a folder for each split.
NamedSplits find_voc_splits(Finder& finder, const fs::path& root) {
  NamedSplits splits = paired_lists(finder, root);
  if (!splits.empty()) return splits;
  const fs::path sets = finder.folder({}, {"imagesets"}).value_or("");
  const fs::path main = finder.folder(sets, {"main"}).value_or(sets);
  for (const SplitNames& split : split_names()) {
    const auto folder = finder.folder({}, split.names);
    const auto inner = finder.folder(finder.folder({}, {"annotations"}).value_or(""), split.names);
    if (const auto list = list_named(finder, main, split)) {
      splits[split.split].annotations = *list;
    } else if (folder && holds_voc_files(finder, root, *folder)) {
      splits[split.split] = {voc_image_folder(finder, *folder), xml_folder(finder, *folder)};
    } else if (inner && holds_voc_files(finder, root, *inner)) {
      const fs::path images = voc_image_folder(finder, {});
      splits[split.split] = {finder.folder(images, split.names).value_or(images), *inner};
    }
  }
  return splits;
}

class VocLister {
 public:
  explicit VocLister(Source& source) : source_(&source), finder_(source.root) {}

  void run() {
    NamedSplits named = source_->named.splits;
    if (named.empty()) named = find_voc_splits(finder_, source_->root);
    if (named.empty()) named["train"] = {.annotations = xml_folder(finder_, {})};
    read_class_list();
    AnnotatedSplits splits;
    for (const auto& [split, paths] : named) splits[split] = read_members(members_of(paths));
    refuse_lookalikes("classes", first_uses_,
                      "Spell them the same, or if they are two, list all classes in classes.txt");
    if (class_list_.empty()) sort_classes(splits);
    add_detection_splits(*source_, std::move(splits), Units::pixels);
  }

 private:
  void read_class_list() {
    std::optional<fs::path> file;
    if (!source_->named.class_list.empty()) file = source_->named.class_list;
    for (const char* name : {"label_list.txt", "labels.txt", "classes.txt"}) {
      if (!file) file = finder_.file(name);
    }
    if (!file) return;
    source_->class_names = read_class_names(*source_, *file);
    class_list_ = *file;
  }

  std::vector<Member> members_of(const NamedSplit& paths) {
    const fs::path images = paths.images.empty() ? voc_image_folder(finder_, {}) : paths.images;
    std::vector<Member> members;
    if (fs::is_directory(source_->root / paths.annotations)) {
      for (const fs::path& xml : finder_.files(paths.annotations, ".xml")) {
        members.push_back({xml, images});
      }
      note_unannotated(images, paths.annotations);
      return members;
    }
    const fs::path xmls = xml_folder(finder_, {});
    std::set<fs::path> seen;
    for (const Line& line : read_lines(*source_, paths.annotations)) {
      const std::optional<Member> member = is_pair(line.text)
                                               ? member_by_paths(line.text, paths)
                                               : member_by_name(line.text, xmls, images);
      if (!member) {
        source_->faults.push_back(fmt::format("{}:{}: found no image and XML file for '{:.300}'",
                                              (source_->root / paths.annotations).string(),
                                              line.number, line.text));
      } else if (seen.insert(member->xml).second) {
        members.push_back(*member);
      } else {
        ++source_->mended["Images that a list repeats, taken once"];
      }
    }
    return members;
  }

  void note_unannotated(const fs::path& images, const fs::path& xmls) {
    for (const std::string& name : finder_.listing(images).files) {
      const std::string stem = fs::path(name).stem();
      if (!finder_.file(xmls / (stem + ".xml")) && finder_.image(images, stem) == images / name) {
        ++source_->mended["Images without an XML file, left out"];
      }
    }
  }

  /// The name may have the folder and extension of its image.
  std::optional<Member> member_by_name(const std::string& name, const fs::path& xmls,
                                       const fs::path& images) {
    const fs::path path = tidy_path(name);
    for (const fs::path& stem : {path, path.filename(), path.stem()}) {
      if (const auto xml = finder_.file(xmls / (stem.native() + ".xml"))) {
        return Member{*xml, tidy_path(images / stem.parent_path())};
      }
    }
    return std::nullopt;
  }

  /// Reads a line of an image's path and its XML file's. Either may hold spaces, so each space is
  /// tried as the separator.
  std::optional<Member> member_by_paths(const std::string& line, const NamedSplit& paths) {
    const std::vector<fs::path> bases{paths.images, {}, paths.annotations.parent_path()};
    for (auto at = line.find_first_of(" \t"); at < line.size();
         at = line.find_first_of(" \t", at + 1)) {
      const auto image = finder_.relocate(tidy_path(line.substr(0, at)), bases);
      if (!image || !finder_.file(*image)) continue;
      const auto xml = finder_.relocate(tidy_path(std::string(trimmed(line.substr(at)))), bases);
      if (xml) return Member{*xml, *image, true};
    }
    return std::nullopt;
  }

  /// By the XML file's own name first: the one inside it outlives any renaming.
  std::optional<fs::path> image_of(const Member& member, const VocFile& file) {
    if (member.listed) return member.image;
    const auto namesake = finder_.image(member.image, member.xml.stem());
    return namesake ? namesake : finder_.file(member.image / tidy_path(file.image).filename());
  }

  /// Some at a time, since the XML is many times the size of what is kept of it.
  std::vector<AnnotatedImage> read_members(std::span<const Member> members) {
    const std::size_t at_once = kFilesHeldPerRank * source_->pack_ranks->size();
    std::vector<AnnotatedImage> images;
    while (!members.empty()) {
      const auto some = members.first(std::min(at_once, members.size()));
      add_members(some, images);
      members = members.subspan(some.size());
    }
    return images;
  }

  void add_members(std::span<const Member> members, std::vector<AnnotatedImage>& images) {
    std::vector<fs::path> files(members.size());
    std::ranges::transform(members, files.begin(), &Member::xml);
    const std::vector<std::string> texts = read_each(*source_, files, read_xml_text);
    for (std::size_t i = 0; i < members.size(); ++i) {
      const fs::path xml = source_->root / files[i];
      const VocFile file = parse_voc_file(texts[i], xml);
      if (const auto image = image_of(members[i], file)) {
        images.push_back({*image, annotation_of(file, *image, xml)});
      } else {
        source_->faults.push_back(fmt::format("{}: its image is not in {}", xml.string(),
                                              (source_->root / members[i].image).string()));
      }
      source_->pack_ranks->advance();
    }
  }

  Annotation annotation_of(const VocFile& file, const fs::path& image, const fs::path& xml) {
    Annotation annotation = annotation_named_after(image);
    annotation.width = file.width;
    annotation.height = file.height;
    for (const VocFile::Entry& entry : file.entries) {
      annotation.objects.emplace_back(entry.object).label = label_of(entry, xml);
      source_->mended["Boxes that are a single point or line, not trained on"] +=
          entry.object.dont_care ? 1 : 0;
    }
    source_->mended["Boxes with swapped corners, put right"] += file.swapped_corners;
    source_->mended["Objects without a bndbox, left out"] += file.entries_without_box;
    return annotation;
  }

  std::int32_t label_of(const VocFile::Entry& entry, const fs::path& xml) {
    std::vector<std::string>& names = source_->class_names;
    const auto label = std::ranges::find(names, entry.name) - names.begin();
    if (label == std::ssize(names) && !class_list_.empty()) {
      throw BadInput("{}:{}: the class '{:.100}' is not in {}. Add it there, or mend the name",
                     xml.string(), entry.line, entry.name, (source_->root / class_list_).string());
    }
    if (label == std::ssize(names)) {
      names.push_back(entry.name);
      first_uses_[entry.name] =
          fmt::format("'{:.100}' in {}:{}", entry.name, xml.string(), entry.line);
    }
    return static_cast<std::int32_t>(label);
  }

  /// So that labels do not depend on which image comes first.
  void sort_classes(AnnotatedSplits& splits) {
    std::vector<std::string>& names = source_->class_names;
    const std::vector<std::string> as_met = names;
    std::ranges::sort(names);
    for (auto& [split, images] : splits) {
      for (AnnotatedImage& image : images) {
        for (Object& object : image.annotation.objects) {
          object.label = static_cast<std::int32_t>(
              std::ranges::lower_bound(names, as_met[object.label]) - names.begin());
        }
      }
    }
  }

  Source* source_;
  Finder finder_;
  /// Empty if the classes are whatever the files name.
  fs::path class_list_;
  /// Where each class that no list declares was first used.
  std::map<std::string, std::string> first_uses_;
};

}  // namespace

bool is_voc(const fs::path& folder) {
  Finder finder(folder);
  if (holds_voc_files(finder, folder, {}) || !paired_lists(finder, folder).empty()) return true;
  return std::ranges::any_of(find_voc_splits(finder, folder), [&](const auto& split) {
    return fs::is_directory(folder / split.second.annotations);
  });
}

void list_voc(Source& source) {
  VocLister(source).run();
}

}  // namespace lockstep::data
