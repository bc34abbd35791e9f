#include "lockstep/tasks/detect/anchors.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/numbers.hpp"
#include "lockstep/data/box_sizes.hpp"

#include "tasks/detect/detector.hpp"

namespace lockstep::tasks::detect {
namespace {

constexpr Index kMostImagesFitted = 10'000;
/// For an anchor that no level uses. A box that fitted it best would never be trained on.
constexpr double kUnusedSide = 0.01;

/// Without the boxes that are under a pixel wide or high in the input.
std::vector<data::BoxSize> sizes_in_input(const config::Recipe& recipe, const data::Split& train) {
  const std::vector<double> input = recipe.numbers("image.size");
  const Index images = std::min(train.size(), kMostImagesFitted);
  std::vector<data::BoxSize> sizes;
  for (Index i = 0; i < images; ++i) {
    const data::Annotation image = train.annotation(i * train.size() / images);
    data::BoxSize whole{input[1], input[0]};
    if (recipe.flag("image.letterbox")) {
      const double scale = std::min(whole.x / real(image.width), whole.y / real(image.height));
      whole = {scale * real(image.width), scale * real(image.height)};
    }
    for (const Truth& truth : truths_of(image)) {
      const data::BoxSize size{(truth.right - truth.left) * whole.x,
                               (truth.bottom - truth.top) * whole.y};
      if (std::min(size.x, size.y) >= 1) sizes.push_back(size);
    }
  }
  return sizes;
}

double to_tenths(double side) {
  return std::round(10 * side) / 10;
}

}  // namespace

std::optional<OpenAnchors> open_anchors(const config::Recipe& recipe) {
  if (recipe.text("task") != "detect" || recipe.has(kAnchorsKey)) return std::nullopt;
  const Family family = family_of(recipe);
  return family.open_anchors == nullptr ? std::nullopt : family.open_anchors(recipe);
}

std::optional<FittedAnchors> fit_anchors(const OpenAnchors& open, const config::Recipe& recipe,
                                         const data::Split& train) {
  const std::vector<data::BoxSize> sizes = sizes_in_input(recipe, train);
  std::vector<data::BoxSize> centres = data::cluster_sizes(sizes, std::ssize(open.used));
  if (centres.size() < open.used.size()) return std::nullopt;
  std::vector<double> anchors(open.published.size(), kUnusedSide);
  std::vector<data::BoxSize> published;
  for (const Index pair : open.used) {
    data::BoxSize& centre = centres[published.size()];
    anchors[2 * pair] = centre.x = to_tenths(centre.x);
    anchors[2 * pair + 1] = centre.y = to_tenths(centre.y);
    published.push_back({open.published[2 * pair], open.published[2 * pair + 1]});
  }
  return FittedAnchors{anchors, std::ssize(sizes), data::mean_best_overlap(centres, sizes),
                       data::mean_best_overlap(published, sizes)};
}

}  // namespace lockstep::tasks::detect
