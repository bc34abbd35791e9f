// detection_probe score SHARDS: scores the lines `IMAGE_ID LABEL LEFT TOP WIDTH HEIGHT SCORE` of
// its input against "val", and prints each metric's name and its figure for each class. The
// arrays of /errors follow, at the best threshold.
//
// detection_probe nms FILE CLASSES HEIGHT WIDTH [KEY=VALUE]...: prints `LEFT TOP RIGHT BOTTOM SCORE
// LABEL` for what is kept of the raw fp32 candidates in FILE.

#include <algorithm>
#include <iostream>

#include <fmt/ranges.h>

#include "lockstep/io/files.hpp"

#include "tasks/detect/evaluation.hpp"
#include "tasks/detect/keys.hpp"

namespace lockstep::tasks::detect {
namespace {

void print_errors(const std::vector<ScoredImage>& images, Index classes) {
  using enum analysis::Verdict;
  std::vector<analysis::Comparison> compared;
  analysis::Claims claims;
  for (const auto& [truth, found] : images) {
    std::vector<PredictedItem> items;
    items.reserve(found.size());
    for (const auto& [box, score, label] : found) {
      items.push_back({label,
                       score,
                       {static_cast<float>(box.left), static_cast<float>(box.top),
                        static_cast<float>(box.right()), static_cast<float>(box.bottom())}});
    }
    std::ranges::stable_sort(items, std::greater(), &PredictedItem::score);
    compared.emplace_back(compare_boxes(truth, items)).add_to(claims);
  }
  const analysis::Sweep sweep(claims);
  const double best = sweep.best_threshold().value_or(0);
  ErrorAnalysis errors{.threshold = best};
  sweep.trace(errors);
  analysis::Ledger ledger(classes, {right, missed, false_alarm, wrong_class, loose, duplicate});
  for (const auto& image : compared) image.add_to(ledger, static_cast<float>(best));
  ledger.write(errors);
  const auto print = [](const std::string& name, const auto& values) {
    fmt::print("{} {}\n", name, fmt::join(values, " "));
  };
  fmt::print("threshold {0}\nbest_threshold {0}\n", best);
  print("curves/threshold", errors.curves.threshold);
  print("curves/precision", errors.curves.precision);
  print("curves/recall", errors.curves.recall);
  print("curves/f1", errors.curves.f1);
  print("confusion/truth", errors.confusion.truth);
  print("confusion/predicted", errors.confusion.predicted);
  print("confusion/count", errors.confusion.count);
  for (const auto& [verdict, counts] : errors.counts) print("counts/" + verdict, counts);
}

void score(const data::Dataset& dataset) {
  std::map<std::string, std::vector<Found>> by_image;
  for (std::string id; std::cin >> id;) {
    auto& [box, score, label] = by_image[id].emplace_back();
    std::cin >> label >> box.left >> box.top >> box.width >> box.height >> score;
  }
  std::vector<ScoredImage> images;
  for (Index i = 0; i < dataset.split("val").size(); ++i) {
    const data::Annotation truth = dataset.split("val").annotation(i);
    images.push_back({truth, by_image[truth.id]});
  }
  const Index classes = std::ssize(dataset.class_names());
  ClassFigures figures = coco_figures(images, classes);
  figures["voc11"] = voc_figures(images, classes, VocRule::eleven_points, 0.5);
  figures["voc"] = voc_figures(images, classes, VocRule::integral, 0.5);
  figures["paddle_integral"] = voc_figures(images, classes, VocRule::plain_integral, 0.5);
  for (const auto& [name, values] : figures) fmt::print("{} {}\n", name, fmt::join(values, " "));
  print_errors(images, classes);
}

void nms(const std::vector<std::string>& words) {
  const io::InputFile file(words.at(1));
  Tensor candidates{.bytes = std::vector<std::byte>(file.size())};
  file.read(0, candidates.bytes);
  const data::ImageSize image{std::stol(words.at(3)), std::stol(words.at(4))};
  const auto recipe = config::Recipe::parse(keys(), "{}", {words.begin() + 5, words.end()});
  const Viewer viewer(recipe, std::stol(words[2]));
  for (const auto& [box, score, label] : viewer.detections(candidates.as<float>(), image)) {
    fmt::print("{} {} {} {} {} {}\n", box.left, box.top, box.right, box.bottom, score, label);
  }
}

}  // namespace
}  // namespace lockstep::tasks::detect

int main(int argc, char** argv) try {
  namespace detect = lockstep::tasks::detect;
  const std::vector<std::string> words(argv + 1, argv + argc);
  words.at(0) == "nms" ? detect::nms(words) : detect::score(lockstep::data::Dataset(words.at(1)));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
