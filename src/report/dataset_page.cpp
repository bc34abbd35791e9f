#include "lockstep/report/dataset_page.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/format.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/data/layouts/own_files.hpp"
#include "lockstep/data/loader/sample_store.hpp"
#include "lockstep/io/image_encoding.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "report/chart.hpp"
#include "report/sections.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t kMostRowsListed = 200;
constexpr Index kPicturesOfASplit = 12;
constexpr Index kSizeBins = 20;

/// What is amiss with an image's boxes, or is often a slip.
std::set<std::string> doubts_about(const data::Annotation& image) {
  constexpr double kSmallestSide = 2;
  constexpr double kLeastInside = 0.5;
  std::set<std::string> doubts;
  if (image.stated_size == data::StatedSize::wrong) doubts.insert("its label states another size");
  std::map<std::array<double, 4>, std::int32_t> seen;
  for (const data::Object& object : image.objects) {
    const data::Box& box = object.box;
    const data::Box inside = image.clipped(box);
    if (inside.empty()) {
      doubts.insert("a box is empty or outside the image");
    } else if (std::min(box.width, box.height) < kSmallestSide) {
      doubts.insert("a box is under two pixels wide or high");
    } else if (inside.width * inside.height < kLeastInside * box.width * box.height) {
      doubts.insert("a box is mostly outside the image");
    }
    const auto [earlier, is_new] =
        seen.try_emplace({box.left, box.top, box.width, box.height}, object.label);
    if (!is_new)
      doubts.insert(earlier->second == object.label ? "a box is repeated"
                                                    : "one box has two classes");
  }
  return doubts;
}

class DatasetPage {
 public:
  explicit DatasetPage(const data::Dataset& dataset) : dataset_(&dataset) {
    for (const char* name : {"train", "val", "test", "query", "gallery"}) {
      if (dataset.has(name)) survey(dataset.split(name));
    }
  }

  std::string write(const std::string& name) const {
    Html tiles;
    for (const Part& part : parts_) {
      tiles += tile(part.split->name(), grouped(part.split->size()), html("images"));
    }
    tiles += tile(dataset_->kind() == "reid" ? "training identities" : "classes",
                  grouped(std::ssize(dataset_->class_names())), {});
    return std::string(data::kDatasetPageMark) +
           page_of("dataset", name, division("tiles", tiles),
                   {{"faults", "Faults", faults()},
                    {"account", "Account", account()},
                    {"classes", "Classes", classes()},
                    {"pictures", "Pictures", pictures()},
                    {"sizes", "Box sizes", box_sizes()},
                    {"duplicates", "Duplicates", duplicates()},
                    {"suspects", "Suspects", suspects()}},
                   "");
  }

 private:
  struct Part {
    const data::Split* split = nullptr;
    std::vector<std::string> origins;
    /// The images that show each class, and its boxes.
    std::vector<Index> images;
    std::vector<Index> boxes;
    /// The first image of each class.
    std::map<std::int32_t, Index> examples;
    /// Boxes by the square root of their share of the image.
    std::vector<Index> sizes = std::vector<Index>(kSizeBins);
  };

  struct Sample {
    std::size_t part = 0;
    Index index = 0;
  };

  bool has_boxes() const {
    return dataset_->labels() == data::Labels::boxes ||
           dataset_->labels() == data::Labels::polygons;
  }

  void survey(const data::Split& split) {
    const std::size_t classes = dataset_->class_names().size();
    Part& part = parts_.emplace_back(Part{
        &split, split.store().origins(), std::vector<Index>(classes), std::vector<Index>(classes)});
    const std::vector<std::uint64_t> checksums = split.checksums();
    for (Index i = 0; i < split.size(); ++i) {
      const Sample sample{parts_.size() - 1, i};
      copies_[checksums[i]].push_back(sample);
      std::set<std::int32_t> labels;
      if (dataset_->labels() == data::Labels::classes) {
        std::ranges::copy(split.classes_of(i), std::inserter(labels, labels.end()));
      }
      const data::Annotation image = has_boxes() ? split.annotation(i) : data::Annotation();
      for (const data::Object& object : image.objects) {
        labels.insert(object.label);
        ++part.boxes[object.label];
        const data::Box box = image.clipped(object.box);
        const double share =
            box.empty() ? 0 : box.width * box.height / real(image.width * image.height);
        ++part.sizes[std::min(static_cast<Index>(std::sqrt(share) * kSizeBins), kSizeBins - 1)];
      }
      for (const std::int32_t label : labels) {
        ++part.images[label];
        part.examples.emplace(label, i);
      }
      if (const std::set<std::string> doubts = doubts_about(image); !doubts.empty()) {
        suspects_.emplace_back(sample, fmt::to_string(fmt::join(doubts, "; ")));
      }
    }
  }

  std::string describe(Sample sample) const {
    const Part& part = parts_[sample.part];
    return fmt::format("{} ({})", part.origins[sample.index], part.split->name());
  }

  static Html listed(const char* heading, const std::vector<std::string>& lines) {
    Html rows;
    for (std::size_t i = 0; i < std::min(lines.size(), kMostRowsListed); ++i)
      rows += html("<tr><td>{}\n", lines[i]);
    if (lines.size() > kMostRowsListed)
      rows += html("<tr><td>and {} more\n", lines.size() - kMostRowsListed);
    return table(html("<th>{}", heading), rows);
  }

  Html faults() const {
    if (dataset_->skipped().empty()) return {};
    return html("<p class=\"notice\">{}</p>{}",
                "The rest of this page is without these. Packing refuses them, unless --skip-bad "
                "leaves them out.",
                listed("Fault", dataset_->skipped()));
  }

  Html account() const {
    return html("{}{}", listed("What was read", dataset_->account()),
                listed("What was noted or left out", dataset_->notes()));
  }

  Html classes() const {
    if (dataset_->labels() == data::Labels::identities) return {};
    const std::vector<std::string>& names = dataset_->class_names();
    Html headings = html("<th>Class");
    for (const Part& part : parts_) {
      headings += html("<th class=\"n\">{} images", part.split->name());
      if (has_boxes()) headings += html("<th class=\"n\">{} boxes", part.split->name());
    }
    Html rows;
    for (std::size_t label = 0; label < names.size(); ++label) {
      rows += html("<tr><th>{}", names[label]);
      for (const Part& part : parts_) {
        rows += html("<td class=\"n\">{}", grouped(part.images[label]));
        if (has_boxes()) rows += html("<td class=\"n\">{}", grouped(part.boxes[label]));
      }
    }
    return table(headings, rows);
  }

  Picture picture_of(Sample sample, const std::string& remark = {}) const {
    constexpr Index kSide = 512;
    constexpr int kQuality = 80;
    const data::Split& split = *parts_[sample.part].split;
    const auto scene = tasks::pictures::scene_of(split.image(sample.index), kSide);
    std::vector<tasks::PredictedItem> items;
    const data::Annotation image =
        has_boxes() ? split.annotation(sample.index) : data::Annotation();
    items.reserve(image.objects.size());
    for (const data::Object& object : image.objects) {
      const data::Box& box = object.box;
      items.push_back({.label = object.label,
                       .box = {static_cast<float>(box.left), static_cast<float>(box.top),
                               static_cast<float>(box.right()), static_cast<float>(box.bottom())},
                       .polygon = object.polygon});
    }
    std::string caption = parts_[sample.part].origins[sample.index] + remark;
    io::Image drawn = has_boxes() ? io::Image() : plain(scene);
    if (dataset_->labels() == data::Labels::boxes)
      drawn = with_boxes(scene, items, dataset_->class_names());
    if (dataset_->labels() == data::Labels::polygons) drawn = with_polygons(scene, items);
    if (dataset_->labels() == data::Labels::classes) {
      caption = fmt::format("{}: {}", dataset_->names_of(split.classes_of(sample.index)), caption);
    }
    return {io::encode_jpeg(drawn, kQuality), caption};
  }

  /// The first image of each class, and then others from all over the split.
  Html pictures() const {
    Html all;
    for (std::size_t number = 0; number < parts_.size(); ++number) {
      const Part& part = parts_[number];
      std::set<Index> chosen;
      for (const auto& [label, index] : part.examples) {
        if (std::ssize(chosen) < kPicturesOfASplit) chosen.insert(index);
      }
      const Index more = kPicturesOfASplit - std::ssize(chosen);
      for (Index i = 0; i < more; ++i) chosen.insert((2 * i + 1) * part.split->size() / (2 * more));
      std::vector<Picture> drawn;
      drawn.reserve(chosen.size());
      for (const Index index : chosen) drawn.push_back(picture_of({number, index}));
      all += html("<h3>{}</h3>{}", part.split->name(),
                  gallery(drawn, 0.5, "As they were read, with their labels."));
    }
    return all;
  }

  Html box_sizes() const {
    Html charts;
    for (std::size_t number = 0; has_boxes() && number < parts_.size(); ++number) {
      const Part& part = parts_[number];
      Series bars{.colour = number};
      for (Index bin = 0; bin < kSizeBins; ++bin) {
        const double count = real(part.sizes[bin]);
        bars.points.push_back({(real(bin) + 0.5) / kSizeBins, count, 0, count});
      }
      charts += draw({.title = part.split->name(),
                      .note = "boxes",
                      .x_label = "side, as a share of the image's",
                      .counts = false,
                      .scale = Chart::Scale::from_zero,
                      .bar_width = 1.0 / kSizeBins,
                      .series = {bars}});
    }
    return division("charts small", charts);
  }

  bool have_one_label(Sample first, Sample second) const {
    const data::Split& ours = *parts_[first.part].split;
    const data::Split& theirs = *parts_[second.part].split;
    if (!has_boxes()) {
      // Training identities have a numbering of their own.
      const bool comparable =
          dataset_->kind() != "reid" || (ours.name() == "train") == (theirs.name() == "train");
      return !comparable || ours.classes_of(first.index) == theirs.classes_of(second.index);
    }
    const auto gist = [](const data::Object& object) {
      return std::pair(object.label, object.box);
    };
    return std::ranges::equal(ours.annotation(first.index).objects,
                              theirs.annotation(second.index).objects, {}, gist, gist);
  }

  /// Those whose labels differ come first.
  Html duplicates() const {
    constexpr std::size_t kMostNamed = 6;
    std::vector<std::string> differing;
    std::vector<std::string> equal;
    for (const auto& entry : copies_) {
      const std::vector<Sample>& samples = entry.second;
      if (samples.size() < 2) continue;
      std::vector<std::string> names;
      for (std::size_t i = 0; i < std::min(samples.size(), kMostNamed); ++i)
        names.push_back(describe(samples[i]));
      const bool agree =
          std::ranges::all_of(samples, [&](Sample one) { return have_one_label(samples[0], one); });
      (agree ? equal : differing)
          .push_back(fmt::format("{}{}", fmt::join(names, ", "),
                                 samples.size() > kMostNamed ? ", and more" : ""));
    }
    std::ranges::sort(differing);
    std::ranges::sort(equal);
    return html(
        "{}{}{}",
        remark(fmt::format(
            "Images whose file is there more than once: {}. Of those, with different labels: {}.",
            differing.size() + equal.size(), differing.size())),
        listed("Copies with different labels", differing),
        listed("Copies with the same labels", equal));
  }

  Html suspects() const {
    std::vector<std::string> lines;
    for (std::size_t label = 0;
         dataset_->has("train") && dataset_->kind() != "reid" && label < parts_[0].images.size();
         ++label) {
      if (parts_[0].images[label] > 0) continue;
      lines.push_back(
          fmt::format("The class {} has no training image.", dataset_->class_names()[label]));
    }
    std::vector<Picture> drawn;
    for (const auto& [sample, doubts] : suspects_) {
      lines.push_back(fmt::format("{}: {}.", describe(sample), doubts));
      if (std::ssize(drawn) < kPicturesOfASplit) drawn.push_back(picture_of(sample, ": " + doubts));
    }
    if (lines.empty()) return remark("No label looks like a slip.");
    return html("{}{}", listed("Worth a look", lines), gallery(drawn, 0.5, "The first of them."));
  }

  const data::Dataset* dataset_;
  std::vector<Part> parts_;
  /// By checksum.
  std::map<std::uint64_t, std::vector<Sample>> copies_;
  std::vector<std::pair<Sample, std::string>> suspects_;
};

}  // namespace

std::string dataset_page(const data::Dataset& dataset, const std::string& name) {
  return DatasetPage(dataset).write(name);
}

}  // namespace lockstep::report
