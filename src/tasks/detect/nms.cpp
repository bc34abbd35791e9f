// NMS works class by class, and then keeps an image's best. Here all classes advance together, in
// the order of their scores, which gives the same boxes but can stop once the best are known: of an
// untrained model's two million scores, a few hundred are ever put in order.

#include "tasks/detect/nms.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace lockstep::tasks::detect {
namespace {

constexpr Index kCorners = 4;

float area_of(const Corners& box, float extra) {
  if (box.right < box.left || box.bottom < box.top) return 0;
  return (box.right - box.left + extra) * (box.bottom - box.top + extra);
}

float overlap(const Corners& a, const Corners& b, float extra) {
  const float shared = area_of({std::max(a.left, b.left), std::max(a.top, b.top),
                                std::min(a.right, b.right), std::min(a.bottom, b.bottom)},
                               extra);
  return shared > 0 ? shared / (area_of(a, extra) + area_of(b, extra) - shared) : 0;
}

/// Squared, over the squared diagonal of the box around both. Darknet measures both in fractions of
/// the image.
float centre_distance(const Corners& a, const Corners& b, data::ImageSize image) {
  const auto squared = [&](float x, float y) {
    const float across = x / static_cast<float>(image.width);
    const float down = y / static_cast<float>(image.height);
    return across * across + down * down;
  };
  const float diagonal = squared(std::max(a.right, b.right) - std::min(a.left, b.left),
                                 std::max(a.bottom, b.bottom) - std::min(a.top, b.top));
  const float distance =
      squared((a.left + a.right - b.left - b.right) / 2, (a.top + a.bottom - b.top - b.bottom) / 2);
  return diagonal > 0 ? distance / diagonal : 0;
}

/// Hands out the scores above the threshold, best first, each with its box.
class Queue {
 public:
  Queue(std::span<const float> candidates, Index classes, const Framing& framing,
        const NmsOptions& options)
      : candidates_(candidates),
        width_(kCorners + classes),
        framing_(framing),
        options_(&options),
        taken_(options.first_classes.value_or(classes)) {
    for (Index row = 0; row < std::ssize(candidates); row += width_) {
      for (Index at = row + kCorners; at < row + kCorners + std::ssize(taken_); ++at) {
        if (candidates[at] > options.min_score) {
          heap_.push_back({candidates[at], static_cast<std::uint32_t>(at)});
        }
      }
    }
    std::ranges::make_heap(heap_, Later{});
  }

  std::optional<Detection> next() {
    while (!heap_.empty() && exhausted_ < std::ssize(taken_)) {
      std::ranges::pop_heap(heap_, Later{});
      const Entry entry = heap_.back();
      heap_.pop_back();
      const Index column = entry.at % width_;
      const Index rank = ++taken_[column - kCorners];
      if (rank == options_->top) ++exhausted_;
      if (options_->top > 0 && rank > options_->top) continue;
      return Detection{box_at(entry.at - column), entry.score,
                       static_cast<std::int32_t>(column - kCorners)};
    }
    return std::nullopt;
  }

 private:
  struct Entry {
    float score;
    std::uint32_t at;
  };

  struct Later {
    bool operator()(const Entry& a, const Entry& b) const {
      return std::tie(a.score, b.at) < std::tie(b.score, a.at);
    }
  };

  static float in_image(float fraction, Index input, Range place, Index image) {
    const double pixel = fraction * static_cast<double>(input) - static_cast<double>(place.begin);
    return static_cast<float>(pixel * static_cast<double>(image) /
                              static_cast<double>(place.size()));
  }

  Corners box_at(Index row) const {
    const auto& [image, input, place] = framing_;
    Corners box{in_image(candidates_[row], input.width, place.columns, image.width),
                in_image(candidates_[row + 1], input.height, place.rows, image.height),
                in_image(candidates_[row + 2], input.width, place.columns, image.width),
                in_image(candidates_[row + 3], input.height, place.rows, image.height)};
    if (!options_->clip) return box;
    return {std::max(box.left, 0.0F), std::max(box.top, 0.0F),
            std::min(box.right, static_cast<float>(image.width - 1)),
            std::min(box.bottom, static_cast<float>(image.height - 1))};
  }

  std::span<const float> candidates_;
  Index width_;
  Framing framing_;
  const NmsOptions* options_;
  std::vector<Entry> heap_;
  /// By class.
  std::vector<Index> taken_;
  Index exhausted_ = 0;
};

float extra_pixel(const NmsOptions& options) {
  return options.add_pixel ? 1 : 0;
}

std::vector<Detection> greedy(Queue& queue, Index classes, data::ImageSize image,
                              const NmsOptions& options) {
  const auto suppresses = [&](const Corners& better, const Corners& worse) {
    const float iou = overlap(better, worse, extra_pixel(options));
    if (iou <= options.iou || options.kind != NmsOptions::Kind::diou) return iou > options.iou;
    return iou - std::pow(centre_distance(better, worse, image), options.beta) > options.iou;
  };
  std::vector<Detection> kept;
  std::vector<std::vector<Corners>> by_class(classes);
  while (std::ssize(kept) < options.keep) {
    const std::optional<Detection> next = queue.next();
    if (!next) break;
    std::vector<Corners>& rivals = by_class[next->label];
    if (options.kind == NmsOptions::Kind::none ||
        std::ranges::none_of(rivals,
                             [&](const Corners& box) { return suppresses(box, next->box); })) {
      rivals.push_back(next->box);
      kept.push_back(*next);
    }
  }
  return kept;
}

/// The boxes of one class, best first, in Matrix NMS.
class Rivals {
 public:
  explicit Rivals(const NmsOptions& options) : options_(&options) {}

  /// Adds a box, and gives its decayed score; or, if that is no more than `floor`, any such score.
  float add(const Detection& detection, float floor) {
    float decay = 1;
    for (std::size_t i = 0; i < boxes_.size() && decay * detection.score > floor; ++i) {
      const float iou = overlap(boxes_[i], detection.box, extra_pixel(*options_));
      // A rival that is itself overlapped only harms less, so most need no closer look.
      if (iou == 0 || factor(iou, 0) >= decay) continue;
      // In this order, the 0 / 0 of exact duplicates is skipped.
      decay = std::min(decay, factor(iou, most_overlap(i)));
    }
    boxes_.push_back(detection.box);
    most_overlaps_.emplace_back();
    return decay * detection.score;
  }

 private:
  float factor(float iou, float rivals_own) const {
    if (!options_->sigma) return (1 - iou) / (1 - rivals_own);
    return std::exp((rivals_own * rivals_own - iou * iou) * *options_->sigma);
  }

  /// With any better box.
  float most_overlap(std::size_t box) {
    std::optional<float>& known = most_overlaps_[box];
    if (known) return *known;
    float most = 0;
    for (std::size_t i = 0; i < box; ++i) {
      most = std::max(most, overlap(boxes_[i], boxes_[box], extra_pixel(*options_)));
    }
    known = most;
    return most;
  }

  const NmsOptions* options_;
  std::vector<Corners> boxes_;
  std::vector<std::optional<float>> most_overlaps_;
};

std::vector<Detection> matrix(Queue& queue, Index classes, const NmsOptions& options) {
  std::vector<Rivals> rivals(classes, Rivals(options));
  std::vector<Detection> kept;
  float floor = options.post_score;
  // Scores only decay, so nothing that starts at the floor can rise above it.
  for (auto next = queue.next(); next && next->score > floor; next = queue.next()) {
    Detection detection = *next;
    detection.score = rivals[detection.label].add(detection, floor);
    if (detection.score <= floor) continue;
    kept.insert(std::ranges::upper_bound(kept, detection.score, std::greater(), &Detection::score),
                detection);
    if (std::ssize(kept) > options.keep) kept.pop_back();
    if (std::ssize(kept) == options.keep) floor = kept.back().score;
  }
  return kept;
}

Corners inside(const Corners& box, data::ImageSize image) {
  const auto width = static_cast<float>(image.width);
  const auto height = static_cast<float>(image.height);
  const float left = std::clamp(box.left, 0.0F, width);
  const float top = std::clamp(box.top, 0.0F, height);
  return {left, top, std::clamp(box.right, left, width), std::clamp(box.bottom, top, height)};
}

}  // namespace

Framing stretched(data::ImageSize image, data::ImageSize input) {
  return {image, input, {{0, input.height}, {0, input.width}}};
}

Framing letterboxed(data::ImageSize image, data::ImageSize input) {
  const auto centred = [](Index wanted, Index extent) {
    const Index length = std::clamp<Index>(wanted, 1, extent);
    return Range{(extent - length) / 2, (extent - length) / 2 + length};
  };
  return {image,
          input,
          {centred(image.height * input.width / image.width, input.height),
           centred(image.width * input.height / image.height, input.width)}};
}

std::vector<Detection> suppress(std::span<const float> candidates, Index classes,
                                const Framing& framing, const NmsOptions& options) {
  Queue queue(candidates, classes, framing, options);
  std::vector<Detection> kept = options.kind == NmsOptions::Kind::matrix
                                    ? matrix(queue, classes, options)
                                    : greedy(queue, classes, framing.image, options);
  for (Detection& detection : kept) detection.box = inside(detection.box, framing.image);
  return kept;
}

}  // namespace lockstep::tasks::detect
