#pragma once

#include <vector>

#include "tasks/detect/detector.hpp"
#include "tasks/detect/rfdetr/feed.hpp"
#include "tasks/detect/rfdetr/model.hpp"

/// The family's recipe keys, and what they come to. Values that do not fit together are BadInput.
namespace lockstep::tasks::detect::rfdetr {

std::vector<config::Key> keys();
Model model_of(const Setup& setup);
Augmentation augmentation_of(const Setup& setup, const Model& model);

}  // namespace lockstep::tasks::detect::rfdetr
