#include "tasks/detect/darknet/degradation.hpp"

#include <algorithm>
#include <vector>

#include <opencv2/imgproc.hpp>

namespace lockstep::tasks::darknet {
namespace {

constexpr int kBackgroundWindow = 17;
constexpr int kWindowsInATruth = 8;

cv::Rect rect_of(const data::Rectangle& part) {
  return {static_cast<int>(part.columns.begin), static_cast<int>(part.rows.begin),
          static_cast<int>(part.columns.size()), static_cast<int>(part.rows.size())};
}

cv::Mat mat_of(const data::Canvas& canvas) {
  return {static_cast<int>(canvas.size.height), static_cast<int>(canvas.size.width), CV_8UC3,
          canvas.pixels.data()};
}

}  // namespace

void blur(const data::Canvas& canvas, const data::Rectangle& part, Index size,
          std::span<const detect::Truth> truths) {
  const cv::Mat whole = mat_of(canvas);
  const cv::Rect place = rect_of(part);
  std::vector<cv::Rect> boxes;
  int shortest = 0;
  for (const detect::Truth& truth : truths) {
    const cv::Rect box(
        cv::Point(cvRound(truth.left * whole.cols), cvRound(truth.top * whole.rows)),
        cv::Point(cvRound(truth.right * whole.cols), cvRound(truth.bottom * whole.rows)));
    shortest = std::min({box.width, box.height, boxes.empty() ? box.width : shortest});
    boxes.push_back(box & place);
  }
  if (size > 1) size = std::min<Index>(size, shortest / kWindowsInATruth);
  if (size == 0) return;
  const int window = size == 1 ? kBackgroundWindow : static_cast<int>(size / 2 * 2 + 1);
  // A copy, so that the window sees nothing of a mosaic's other parts.
  const cv::Mat sharp = whole(place).clone();
  cv::Mat blurred;
  cv::GaussianBlur(sharp, blurred, {window, window}, 0);
  blurred.copyTo(whole(place));
  if (size > 1) return;
  for (const cv::Rect& box : boxes) {
    if (!box.empty()) sharp(box - place.tl()).copyTo(whole(box));
  }
}

void add_noise(const data::Canvas& canvas, const data::Rectangle& part, double deviation,
               Random& random) {
  cv::Mat pixels = mat_of(canvas)(rect_of(part));
  cv::Mat noise(pixels.size(), pixels.type());
  cv::RNG(random.bits()).fill(noise, cv::RNG::NORMAL, 0, deviation);
  pixels += noise;
}

}  // namespace lockstep::tasks::darknet
