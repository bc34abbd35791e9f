#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/data/resample.hpp"

namespace lockstep::tasks::detect {

/// In the pixels of the original image.
struct Corners {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
};

struct Detection {
  Corners box;
  float score = 0;
  std::int32_t label = 0;
};

/// Where an image lay in the model's input.
struct Framing {
  data::ImageSize image;
  data::ImageSize input;
  /// In the input's pixels.
  data::Rectangle place;
};

Framing stretched(data::ImageSize image, data::ImageSize input);
/// In proportion, and centred.
Framing letterboxed(data::ImageSize image, data::ImageSize input);

/// In one image: the largest `nms.keep` and `augment.max_boxes`.
inline constexpr Index kMostBoxes = 100'000;

/// The recipe's `nms.*`.
struct NmsOptions {
  enum class Kind : std::uint8_t { greedy, diou, matrix, none };

  Kind kind = Kind::greedy;
  float min_score = 0.005F;
  /// The most candidates to consider in each class; 0 for all.
  Index top = 0;
  float iou = 0.45F;
  float beta = 0.6F;
  float post_score = 0.01F;
  std::optional<float> sigma;
  bool add_pixel = false;
  bool clip = false;
  Index keep = kMostBoxes;
  /// If set, later classes take no part.
  std::optional<Index> first_classes;
};

/// One image's detections, inside the image and best first; ties go to the earlier candidate, then
/// to the lower class. `candidates` is one sample of Detector::build_candidates.
std::vector<Detection> suppress(std::span<const float> candidates, Index classes,
                                const Framing& framing, const NmsOptions& options);

}  // namespace lockstep::tasks::detect
