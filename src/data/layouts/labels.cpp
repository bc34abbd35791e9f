// The text files that give the classes of a flat folder of images.

#include <algorithm>
#include <span>
#include <sstream>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/layouts/source.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/classes.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDevkitMap = "map_clsloc.txt";

using Fields = std::vector<std::string>;

struct LabelLine {
  /// "FILE:NUMBER".
  std::string where;
  /// Never empty.
  Fields fields;
};

Fields split(const std::string& text, std::string_view separators) {
  Fields fields;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find_first_of(separators, begin), text.size());
    const std::size_t first = text.find_first_not_of(" \"'", begin);
    if (first >= end) continue;
    fields.push_back(text.substr(first, text.find_last_not_of(" \"'", end - 1) + 1 - first));
  }
  return fields;
}

std::vector<LabelLine> read_label_lines(const fs::path& file) {
  std::vector<LabelLine> lines;
  std::istringstream text(io::read_text(file));
  Index number = 1;
  for (std::string line; std::getline(text, line); ++number) {
    Fields fields = split(line, ",;\t|");
    if (fields.empty() || fields.front().starts_with('#')) continue;
    lines.push_back({fmt::format("{}:{}", file.string(), number), std::move(fields)});
  }
  return lines;
}

/// For a file that gives the class before the image.
std::vector<LabelLine> with_last_first(std::vector<LabelLine> lines) {
  for (auto& [where, fields] : lines) {
    if (fields.size() == 1) fields = split(fields.front(), " ");
    std::ranges::rotate(fields, fields.end() - 1);
  }
  return lines;
}

std::string base_name(const std::string& path) {
  return lower_case(path.substr(path.find_last_of("/\\") + 1));
}

class Labeller {
 public:
  Labeller(Source& source, const std::vector<ListedImage>& images, const ImagesByClass& train,
           fs::path file)
      : source_(&source), images_(&images), file_(std::move(file)), labels_(images.size()) {
    for (const auto& [name, members] : train) classes_.push_back(name);
    for (std::size_t i = 0; i < images.size(); ++i) {
      const std::string name = base_name(images[i].origin);
      by_name_[name] = i;
      by_name_.emplace(fs::path(name).stem(), i);
    }
  }

  /// The class of each image.
  std::vector<std::string> run() {
    const std::vector<LabelLine> lines = read_label_lines(file_);
    if (names_images(lines)) {
      label_by_name(lines);
    } else if (const std::vector<LabelLine> turned = with_last_first(lines); names_images(turned)) {
      label_by_name(turned);
    } else {
      label_in_order(lines);
    }
    return labels_;
  }

 private:
  struct Entry {
    std::size_t image = 0;
    std::string label;
  };

  bool is_class(const std::string& name) const {
    return std::ranges::binary_search(classes_, name);
  }

  /// Kaggle's file has boxes after the class.
  std::string label_in(const std::string& field) const {
    return is_class(field) ? field : split(field, " ").front();
  }

  /// Nothing unless the line begins with the name of an image.
  std::optional<Entry> entry_of(const LabelLine& line) const {
    const auto find = [&](const std::string& name) { return by_name_.find(base_name(name)); };
    const std::string& first = line.fields.front();
    if (const auto image = find(first); image != by_name_.end() && line.fields.size() > 1) {
      return Entry{image->second, label_in(line.fields[1])};
    }
    // The name may hold spaces.
    for (auto end = first.find(' '); end != std::string::npos; end = first.find(' ', end + 1)) {
      const Fields name = split(first.substr(0, end), "");
      const auto image = find(name.front());
      if (image == by_name_.end()) continue;
      return Entry{image->second, label_in(split(first.substr(end), "").front())};
    }
    return std::nullopt;
  }

  bool names_images(const std::vector<LabelLine>& lines) const {
    return std::ranges::any_of(lines,
                               [&](const LabelLine& line) { return entry_of(line).has_value(); });
  }

  [[noreturn]] void refuse_label(const LabelLine& line, const std::string& label) const {
    throw BadInput("{}: '{}' is not among the {} classes of the training images, '{}' to '{}'",
                   line.where, label, classes_.size(), classes_.front(), classes_.back());
  }

  const std::string& class_numbered(const LabelLine& line, const std::string& label) const {
    const std::optional<Index> number = whole_number(label);
    if (!number) refuse_label(line, label);
    if (*number < 0 || *number >= std::ssize(classes_)) {
      throw BadInput(
          "{}: the label {} is not from 0 to {}. A number counts the sorted class names from 0, as "
          "in Caffe's val.txt; for any other numbering, give the class names instead",
          line.where, *number, classes_.size() - 1);
    }
    return classes_[*number];
  }

  void label_by_name(const std::vector<LabelLine>& lines) {
    std::optional<bool> numbered;
    for (const LabelLine& line : lines) {
      const std::optional<Entry> entry = entry_of(line);
      if (!entry) continue;  // A heading, or an image that is not here.
      const bool number = !is_class(entry->label);
      if (numbered.value_or(number) != number && whole_number(entry->label)) {
        throw BadInput(
            "{}: some labels name a class and some do not, so '{}' may be a name or a number; give "
            "class names throughout",
            line.where, entry->label);
      }
      const std::string name = number ? class_numbered(line, entry->label) : entry->label;
      std::string& label = labels_[entry->image];
      if (!label.empty() && label != name) {
        throw BadInput("{}: an earlier line gives this image the class '{}', and this one '{}'",
                       line.where, label, name);
      }
      label = name;
      numbered = number;
    }
    const auto unlabelled = std::ranges::find(labels_, "");
    if (unlabelled != labels_.end()) {
      throw BadInput(
          "{} has no label for {} of the {} images, such as {}; add them, or remove the "
          "images",
          file_.string(), std::ranges::count(labels_, ""), labels_.size(),
          (*images_)[unlabelled - labels_.begin()].origin);
    }
    if (numbered == true) {
      source_->notes.emplace_back("Its numbers are taken to count the sorted class names from 0.");
    }
  }

  /// The devkit numbers the classes in an order of its own, which only its map gives.
  std::map<Index, std::string> read_devkit_map() const {
    const fs::path map = file_.parent_path() / kDevkitMap;
    if (!fs::exists(map)) {
      throw BadInput(
          "{} holds bare numbers, and the devkit's do not follow the sorted class names. Put the "
          "devkit's {} (lines of `n02119789 1 kit_fox`) beside it, or give --val-labels a file "
          "that names the classes, such as Kaggle's LOC_val_solution.csv",
          file_.string(), kDevkitMap);
    }
    source_->files.push_back(fs::proximate(map, source_->root));
    std::map<Index, std::string> names;
    for (const LabelLine& line : read_label_lines(map)) {
      Fields words = split(line.fields.front(), " ");
      if (words.size() == 1) words = line.fields;
      const auto number = words.size() > 1 ? whole_number(words[1]) : std::nullopt;
      if (number) names[*number] = words.front();
    }
    if (names.empty()) throw BadInput("{} has no line of a class and its number", map.string());
    return names;
  }

  void label_in_order(std::span<const LabelLine> lines) {
    const auto label_of = [&](const LabelLine& line) { return label_in(line.fields.front()); };
    const auto is_label = [&](const LabelLine& line) {
      return is_class(label_of(line)) || whole_number(line.fields.front());
    };
    // Headings go; since the counts must agree, no image can take another's label.
    while (lines.size() > labels_.size() && !is_label(lines.front())) lines = lines.subspan(1);
    if (lines.size() != labels_.size()) {
      throw BadInput(
          "{} names none of the {} validation images, such as {}, and does not hold one label for "
          "each of them either. Is it the right file?",
          file_.string(), labels_.size(), images_->front().origin);
    }
    source_->notes.emplace_back("It names no image, so its lines follow the images' sorted names.");
    std::map<Index, std::string> devkit;
    const bool numbered = !is_class(label_of(lines.front())) && is_label(lines.front());
    if (numbered) devkit = read_devkit_map();
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const auto mapped = devkit.find(whole_number(label_of(lines[i])).value_or(-1));
      labels_[i] = mapped == devkit.end() ? label_of(lines[i]) : mapped->second;
      if (!is_class(labels_[i])) refuse_label(lines[i], labels_[i]);
    }
  }

  Source* source_;
  const std::vector<ListedImage>* images_;
  fs::path file_;
  std::vector<std::string> classes_;
  /// In lower case, with and without the extension.
  std::map<std::string, std::size_t> by_name_;
  std::vector<std::string> labels_;
};

}  // namespace

ImagesByClass label_images(Source& source, std::vector<ListedImage> images,
                           const ImagesByClass& train, const fs::path& labels) {
  source.files.push_back(fs::proximate(labels, source.root));
  source.notes.push_back(fmt::format("The labels of val are from {}.", labels.string()));
  const std::vector<std::string> names = Labeller(source, images, train, labels).run();
  ImagesByClass classes;
  for (std::size_t i = 0; i < images.size(); ++i) classes[names[i]].push_back(std::move(images[i]));
  return classes;
}

}  // namespace lockstep::data
