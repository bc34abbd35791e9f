#pragma once

#include <vector>

#include "tasks/detect/detector.hpp"
#include "tasks/detect/ppyolo/feed.hpp"
#include "tasks/detect/ppyolo/model.hpp"
#include "tasks/detect/ppyolo/ops/loss.hpp"

/// The family's recipe keys, and what they come to. Values that do not fit together are BadInput.
namespace lockstep::tasks::detect::ppyolo {

std::vector<config::Key> model_keys();
Model model_of(const Setup& setup);
/// `model.anchors`, or else the published ones.
std::vector<double> anchor_sides(const config::Recipe& recipe);
std::optional<OpenAnchors> unset_anchors(const config::Recipe& recipe);

std::vector<config::Key> loss_keys();
LossOptions loss_of(const Setup& setup);

std::vector<config::Key> augmentation_keys();
Augmentation augmentation_of(const Setup& setup);

/// A text key's value as an enumerator: its place among `words`.
template <class Enum>
Enum enumerator(const std::string& word, const std::vector<std::string>& words) {
  std::size_t place = 0;
  while (words.at(place) != word) ++place;
  return static_cast<Enum>(place);
}

/// Throws BadInput, which reads "ORIGIN: KEY `need`.", unless `holds`.
void expect(bool holds, const config::Recipe& recipe, const std::string& key,
            const std::string& need);

}  // namespace lockstep::tasks::detect::ppyolo
