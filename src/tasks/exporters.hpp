#pragma once

#include <memory>

#include "lockstep/tasks/exporter.hpp"

namespace lockstep::config {
class Recipe;
}  // namespace lockstep::config

/// Each task's Task::exporter, from the export.cpp in its folder.
namespace lockstep::tasks {

class LabelledImages;

/// Exporter::preprocess for a task with one label an image.
Exporter::Settings preprocessing(const LabelledImages& images);

namespace classify {
std::shared_ptr<const Exporter> exporter(const LabelledImages& images, bool multi_label);
}  // namespace classify

namespace reid {
std::shared_ptr<const Exporter> exporter(const config::Recipe& recipe,
                                         const LabelledImages& images);
}  // namespace reid

namespace detect {
/// Without the peer, which is the family's.
Exporter exporter(const config::Recipe& recipe);
}  // namespace detect

namespace text {
struct Options;
std::shared_ptr<const Exporter> exporter(const Options& options);
}  // namespace text

}  // namespace lockstep::tasks
