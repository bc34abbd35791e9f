#pragma once

#include "lockstep/tasks/importer.hpp"

namespace lockstep::tasks::darknet {

/// A cfg as RECIPE.
Importer importer();
/// A cfg as `model.cfg`.
Inclusion inclusion();

}  // namespace lockstep::tasks::darknet
