#include "tasks/detect/scoring.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include <fmt/format.h>

namespace lockstep::tasks::detect {
namespace {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

/// What one image has of one class. Detections are best first.
struct Cell {
  std::vector<const data::Object*> truths;
  std::vector<const Found*> found;
};

/// For each class, the images that have anything of it.
std::vector<std::vector<Cell>> cells_by_class(std::span<const ScoredImage> images, Index classes) {
  std::vector<std::vector<Cell>> all(classes);
  for (const ScoredImage& image : images) {
    std::map<std::int32_t, Cell> cells;
    for (const data::Object& truth : image.truth.objects) {
      cells[truth.label].truths.push_back(&truth);
    }
    for (const Found& found : image.found) cells[found.label].found.push_back(&found);
    for (auto& [label, cell] : cells) {
      std::ranges::stable_sort(cell.found, std::greater(), &Found::score);
      all.at(label).push_back(std::move(cell));
    }
  }
  return all;
}

enum class MatchResult : std::uint8_t { wrong, right, ignored };

/// Precision against recall, as detections are admitted one by one. Only the right ones make a
/// point: the envelope never rests on another.
class Curve {
 public:
  explicit Curve(Index truths) : truths_(static_cast<double>(truths)) {}

  void admit(MatchResult verdict) {
    if (verdict == MatchResult::ignored) return;
    ++admitted_;
    if (verdict == MatchResult::wrong) return;
    const auto right = static_cast<double>(precisions_.size() + 1);
    precisions_.push_back(right / (admitted_ + std::numeric_limits<double>::epsilon()));
  }

  double recall() const { return static_cast<double>(precisions_.size()) / truths_; }

  /// Makes each precision the best at that recall or more.
  void take_envelope() {
    std::partial_sum(precisions_.rbegin(), precisions_.rend(), precisions_.rbegin(),
                     [](double a, double b) { return std::max(a, b); });
  }

  double integral() const {
    return std::accumulate(precisions_.begin(), precisions_.end(), 0.0) / truths_;
  }

  /// The mean precision at recalls 0, 1 / steps, ... 1, which are rounded as NumPy rounds them.
  double sampled(int steps) const {
    double sum = 0;
    std::size_t at = 0;
    for (int i = 0; i <= steps; ++i) {
      const double wanted = i * (1.0 / steps);
      while (at < precisions_.size() && static_cast<double>(at + 1) / truths_ < wanted) ++at;
      if (at < precisions_.size()) sum += precisions_[at];
    }
    return sum / (steps + 1);
  }

 private:
  double truths_;
  double admitted_ = 0;
  std::vector<double> precisions_;
};

constexpr int kThresholds = 10;
constexpr int kAt75 = 5;
constexpr Index kCocoDetections = 100;
constexpr int kRecallSteps = 100;

double threshold(int number) {
  return number == kThresholds - 1 ? 0.95 : 0.5 + number * ((0.95 - 0.5) / (kThresholds - 1));
}

/// Both ends count.
struct Areas {
  const char* suffix;
  double low;
  double high;

  bool hold(double area) const { return area >= low && area <= high; }
  bool ignore(const data::Object& truth) const {
    return truth.crowd || truth.difficult || !hold(truth.area);
  }
};

constexpr std::array kAreas{Areas{"", 0, 1e10}, Areas{"_small", 0, 32 * 32},
                            Areas{"_medium", 32 * 32, 96 * 96}, Areas{"_large", 96 * 96, 1e10}};

struct Judged {
  float score = 0;
  /// The detection's rank among those of its image and class.
  std::size_t rank = 0;
  std::array<MatchResult, kThresholds> verdicts{};
};

/// COCO's matching of one cell, at all thresholds.
class Matcher {
 public:
  Matcher(const Cell& cell, const Areas& areas)
      : areas_(&areas), truths_(cell.truths), taken_(truths_.size()), overlaps_(truths_.size()) {
    const auto ignored = std::ranges::stable_partition(
        truths_, [&](const data::Object* truth) { return !areas.ignore(*truth); });
    counted_ = truths_.size() - ignored.size();
  }

  Index counted() const { return static_cast<Index>(counted_); }

  /// Call it for the best detection first.
  std::array<MatchResult, kThresholds> judge(const data::Box& found) {
    std::ranges::transform(truths_, overlaps_.begin(),
                           [&](const data::Object* truth) { return coco_overlap(found, *truth); });
    const MatchResult unmatched =
        areas_->hold(found.width * found.height) ? MatchResult::wrong : MatchResult::ignored;
    std::array<MatchResult, kThresholds> verdicts{};
    for (int level = 0; level < kThresholds; ++level) {
      const std::size_t match = best_match(level);
      verdicts.at(level) = unmatched;
      if (match == truths_.size()) continue;
      taken_[match].at(level) = true;
      verdicts.at(level) = match < counted_ ? MatchResult::right : MatchResult::ignored;
    }
    return verdicts;
  }

 private:
  /// The number of truths if there is none.
  std::size_t best_match(int level) const {
    std::size_t best = truths_.size();
    double least = threshold(level);
    for (std::size_t i = 0; i < truths_.size(); ++i) {
      if (i == counted_ && best < counted_) break;
      if ((taken_[i].at(level) && !truths_[i]->crowd) || overlaps_[i] < least) continue;
      least = overlaps_[i];
      best = i;
    }
    return best;
  }

  const Areas* areas_;
  /// The truths that count come first.
  std::vector<const data::Object*> truths_;
  std::size_t counted_ = 0;
  std::vector<std::array<bool, kThresholds>> taken_;
  std::vector<double> overlaps_;
};

struct ClassMatches {
  Index truths = 0;
  /// Best first.
  std::vector<Judged> found;
};

ClassMatches judge_class(const std::vector<Cell>& cells, const Areas& areas, std::size_t limit) {
  ClassMatches all;
  for (const Cell& cell : cells) {
    Matcher matcher(cell, areas);
    all.truths += matcher.counted();
    for (std::size_t rank = 0; rank < std::min(cell.found.size(), limit); ++rank) {
      all.found.push_back({cell.found[rank]->score, rank, matcher.judge(cell.found[rank]->box)});
    }
  }
  std::ranges::stable_sort(all.found, std::greater(), &Judged::score);
  return all;
}

/// At each threshold.
struct CocoCurves {
  std::array<double, kThresholds> precisions{};
  std::array<double, kThresholds> recalls{};
};

CocoCurves trace(const ClassMatches& verdicts, std::size_t most_detections) {
  CocoCurves curves;
  for (int level = 0; level < kThresholds; ++level) {
    Curve curve(verdicts.truths);
    for (const Judged& found : verdicts.found) {
      if (found.rank < most_detections) curve.admit(found.verdicts.at(level));
    }
    curve.take_envelope();
    curves.precisions.at(level) = verdicts.truths > 0 ? curve.sampled(kRecallSteps) : kUndefined;
    curves.recalls.at(level) = verdicts.truths > 0 ? curve.recall() : kUndefined;
  }
  return curves;
}

void add_coco_figures(const std::vector<Cell>& cells, const Areas& areas, Index limit,
                      ClassFigures& figures) {
  const ClassMatches verdicts = judge_class(cells, areas, limit);
  const CocoCurves curves = trace(verdicts, limit);
  const std::string suffix = areas.suffix;
  figures["AP" + suffix].push_back(defined_mean(curves.precisions));
  if (!suffix.empty() || limit > kCocoDetections) {
    figures["AR" + suffix].push_back(defined_mean(curves.recalls));
  }
  if (!suffix.empty()) return;
  figures["AP50"].push_back(curves.precisions.front());
  figures["AP75"].push_back(curves.precisions[kAt75]);
  for (const int most : {1, 10, 100}) {
    figures[fmt::format("AR{}", most)].push_back(defined_mean(trace(verdicts, most).recalls));
  }
}

bool voc_ignores(const data::Object* truth) {
  return truth->difficult || truth->crowd;
}

/// A detection goes to the truth that it overlaps most, whether that is taken or not.
MatchResult voc_verdict(const Found& found, const Cell& cell, double least_iou,
                        std::vector<bool>& taken) {
  const auto iou = [&](const data::Object* truth) { return coco_overlap(found.box, *truth); };
  const auto best = std::ranges::max_element(cell.truths, {}, iou);
  if (best == cell.truths.end() || iou(*best) <= least_iou) return MatchResult::wrong;
  if (voc_ignores(*best)) return MatchResult::ignored;
  if (taken[best - cell.truths.begin()]) return MatchResult::wrong;
  taken[best - cell.truths.begin()] = true;
  return MatchResult::right;
}

double voc_figure(const std::vector<Cell>& cells, VocRule rule, double least_iou) {
  Index truths = 0;
  std::vector<Judged> judged;
  for (const Cell& cell : cells) {
    truths += std::ssize(cell.truths) - std::ranges::count_if(cell.truths, voc_ignores);
    std::vector<bool> taken(cell.truths.size());
    for (const Found* found : cell.found) {
      judged.push_back({found->score, 0, {voc_verdict(*found, cell, least_iou, taken)}});
    }
  }
  if (truths == 0) return kUndefined;
  std::ranges::stable_sort(judged, std::greater(), &Judged::score);
  Curve curve(truths);
  for (const Judged& found : judged) curve.admit(found.verdicts.front());
  if (rule != VocRule::plain_integral) curve.take_envelope();
  return rule == VocRule::eleven_points ? curve.sampled(10) : curve.integral();
}

}  // namespace

double coco_overlap(const data::Box& found, const data::Object& truth) {
  const data::Box& box = truth.box;
  const double width = std::min(found.right(), box.right()) - std::max(found.left, box.left);
  const double height = std::min(found.bottom(), box.bottom()) - std::max(found.top, box.top);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  const double own = found.width * found.height;
  return shared / (truth.crowd ? own : own + box.width * box.height - shared);
}

double defined_mean(std::span<const double> figures) {
  double sum = 0;
  double count = 0;
  for (const double figure : figures) {
    if (std::isnan(figure)) continue;
    sum += figure;
    ++count;
  }
  return count > 0 ? sum / count : kUndefined;
}

Index detection_limit(Index most_objects) {
  return std::max(kCocoDetections, most_objects + most_objects / 2);
}

ClassFigures coco_figures(std::span<const ScoredImage> images, Index classes) {
  Index limit = 0;
  for (const ScoredImage& image : images) {
    limit = std::max(limit, detection_limit(std::ssize(image.truth.objects)));
  }
  ClassFigures figures;
  for (const std::vector<Cell>& cells : cells_by_class(images, classes)) {
    for (const Areas& areas : kAreas) add_coco_figures(cells, areas, limit, figures);
  }
  return figures;
}

std::vector<double> voc_figures(std::span<const ScoredImage> images, Index classes, VocRule rule,
                                double least_iou) {
  std::vector<double> figures;
  for (const std::vector<Cell>& cells : cells_by_class(images, classes)) {
    figures.push_back(voc_figure(cells, rule, least_iou));
  }
  return figures;
}

std::string coco_json(std::span<const ScoredImage> images,
                      const std::vector<std::string>& class_ids) {
  std::string json = "[";
  for (const ScoredImage& image : images) {
    for (const auto& [box, score, label] : image.found) {
      json += json.size() > 1 ? ",\n" : "\n";
      json += fmt::format(
          R"({{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}], "score": {}}})",
          image.truth.id, class_ids.empty() ? std::to_string(label) : class_ids.at(label), box.left,
          box.top, box.width, box.height, score);
    }
  }
  return json + "\n]\n";
}

}  // namespace lockstep::tasks::detect
