// COCO's JSON files.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/detection/coco_file.hpp"
#include "data/layouts/detection/common.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

/// Exporters write "7" in one place and 7 in another.
std::string unquoted(const std::string& id) {
  return id.starts_with('"') ? id.substr(1, id.size() - 2) : id;
}

[[noreturn]] void refuse_category(const CocoFile& file, const CocoFile::Entry& entry,
                                  const std::string& json) {
  const auto category = std::ranges::find(file.categories, unquoted(entry.category),
                                          [](const auto& one) { return unquoted(one.id); });
  throw BadInput("{}:{}: an annotation of the image {} has the category_id {}, {}", json,
                 entry.line, entry.image, entry.category,
                 category == file.categories.end()
                     ? "which \"categories\" lacks. Add it there, or mend the annotation"
                     : fmt::format("'{}', which is no class of the training file. Add it there, or "
                                   "remove the annotation",
                                   category->name));
}

class CocoReader {
 public:
  explicit CocoReader(Source& source) : source_(&source) {}

  /// In the order of their ids, in which pycocotools breaks ties.
  std::vector<ListEntry> entries(const std::string& path, const std::string& split) {
    const std::string json = source_->root / path;
    CocoFile file = read_coco_file(json, [&] { source_->pack_ranks->advance(); });
    if (file.images.empty() || file.categories.empty() || file.categories.size() > kMostClasses) {
      throw BadInput(
          "{} has {} \"images\" and {} \"categories\". COCO annotations need both, and at most {} "
          "categories",
          json, file.images.size(), file.categories.size(), kMostClasses);
    }
    distribute(file, json, match_classes(file, json, split));
    std::vector<ListEntry> found;
    for (auto& [annotation, line] : file.images) {
      std::string name = annotation.file;
      found.push_back({std::move(name), line, std::move(annotation)});
    }
    std::ranges::stable_sort(found, {}, [](const ListEntry& entry) {
      return std::pair(parse_number(entry.annotation.id), unquoted(entry.annotation.id));
    });
    return found;
  }

  /// Roboflow's first category stands for the whole project.
  std::set<std::int32_t> empty_parents() const {
    std::set<std::int32_t> empty = parents_;
    std::erase_if(empty, [&](std::int32_t label) { return used_.contains(label); });
    return empty;
  }

 private:
  using Labels = std::map<std::string, std::int32_t>;

  /// Labels by category id. Training files give the classes; another is matched to them by name,
  /// and the ids of "val" are the ones that outputs repeat.
  Labels match_classes(const CocoFile& file, const std::string& json, const std::string& split) {
    std::vector<std::string> names;
    std::set<std::string> parents;
    for (const CocoFile::Category& category : file.categories) {
      names.push_back(category.name);
      parents.insert(category.parent);
    }
    const std::vector<std::int32_t> merged = merge_classes(*source_, names, split == "train");
    source_->class_ids.resize(source_->class_names.size());
    Labels labels;
    for (std::size_t i = 0; i < merged.size(); ++i) {
      if (merged[i] < 0) continue;
      const auto& [id, name, parent] = file.categories[i];
      std::string& known = source_->class_ids[merged[i]];
      if (known.empty() || split == "val") known = id;
      if (parent == "none" && parents.contains(name)) parents_.insert(merged[i]);
      if (!labels.emplace(unquoted(id), merged[i]).second) {
        throw BadInput("{}: two categories have the id {}; give each its own", json, id);
      }
    }
    return labels;
  }

  /// Gives each image its objects.
  void distribute(CocoFile& file, const std::string& json, const Labels& labels) {
    std::unordered_map<std::string, Annotation*> images;
    for (auto& [annotation, line] : file.images) {
      if (images.emplace(unquoted(annotation.id), &annotation).second) continue;
      throw BadInput("{}:{}: a second image, {}, has the id {}; give each its own", json, line,
                     annotation.file, annotation.id);
    }
    std::vector<std::size_t> ids;
    for (; !file.entries.empty(); file.entries.pop_front()) {
      CocoFile::Entry& entry = file.entries.front();
      const auto image = images.find(unquoted(entry.image));
      if (image == images.end()) {
        ++source_->mended["Annotations of images that are not listed, left out"];
        continue;
      }
      const auto label = labels.find(unquoted(entry.category));
      if (label == labels.end()) refuse_category(file, entry, json);
      if (!entry.object.id.empty()) ids.push_back(std::hash<std::string>()(entry.object.id));
      used_.insert(entry.object.label = label->second);
      image->second->objects.push_back(std::move(entry.object));
    }
    std::ranges::sort(ids);
    source_->mended["Annotations that repeat an id, which count here but not in pycocotools"] +=
        std::ssize(std::ranges::unique(ids));
    source_->mended["Annotations without a bbox, left out"] += file.entries_without_box;
  }

  Source* source_;
  std::set<std::int32_t> parents_;
  std::unordered_set<std::int32_t> used_;
};

}  // namespace

bool is_coco(const Glance& file) {
  if (file.extension != ".json") return false;
  // What a failed export leaves must be refused, or its split would go missing.
  if (file.text.empty()) return !file.is_namesake && has_word(file.path, {"annotations"});
  const bool has_sections =
      file.has("\"images\"") || file.has("\"annotations\"") || file.has("\"categories\"");
  const bool has_records =
      file.has("\"file_name\"") || file.has("\"coco_url\"") || file.has("\"category_id\"");
  return file.is_json_object() && has_sections && has_records && !file.has("\"data_list\"") &&
         (!file.has("\"caption\"") || file.has("\"categories\""));
}

void read_coco(Source& source) {
  CocoReader reader(source);
  AnnotatedSplits splits =
      read_label_lists(source, [&](const std::string& file, const std::string& split) {
        return reader.entries(file, split);
      });
  for (const std::int32_t label : reader.empty_parents()) {
    source.notes.push_back(
        fmt::format("The category '{}' is the others' parent and has no box, so it is no class.",
                    source.class_names[label]));
  }
  drop_classes(source, splits, reader.empty_parents());
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
