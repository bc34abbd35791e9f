#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lockstep/data/annotation.hpp"

namespace lockstep::tasks::detect {

/// A detection as it is scored and written.
struct Found {
  data::Box box;
  float score = 0;
  std::int32_t label = 0;
};

/// Equal scores count in the order of the images, and then in the order of `found`.
struct ScoredImage {
  data::Annotation truth;
  std::vector<Found> found;
};

/// By metric, a fraction for each class; NaN for a class with nothing to find.
using ClassFigures = std::map<std::string, std::vector<double>>;

/// The IoU; with a crowd, the share of the detection that lies in it.
double coco_overlap(const data::Box& found, const data::Object& truth);

/// The mean of the figures that are not NaN; NaN if there are none.
double defined_mean(std::span<const double> figures);

/// How many detections of an image count where one image has `most_objects`: COCO's 100, unless
/// that leaves too little room for wrong ones beside the right ones.
Index detection_limit(Index most_objects);

/// The twelve of pycocotools: AP, AP50, AP75, AP_small, AP_medium, AP_large, AR1, AR10, AR100,
/// AR_small, AR_medium and AR_large. A difficult object is ignored, as one of another size is.
/// If `detection_limit` is over 100, all but AR1, AR10 and AR100 use it, and so does a further AR.
ClassFigures coco_figures(std::span<const ScoredImage> images, Index classes);

enum class VocRule : std::uint8_t {
  eleven_points,
  integral,
  /// PaddleDetection's: of the precision itself, not of its envelope.
  plain_integral,
};

/// Each class's average precision. A crowd is ignored, as a difficult object is.
std::vector<double> voc_figures(std::span<const ScoredImage> images, Index classes, VocRule rule,
                                double least_iou);

/// The results file that pycocotools loads. Without `class_ids`, a class's id is its number.
std::string coco_json(std::span<const ScoredImage> images,
                      const std::vector<std::string>& class_ids);

}  // namespace lockstep::tasks::detect
