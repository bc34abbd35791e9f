#pragma once

#include "lockstep/importers/importer.hpp"

namespace lockstep::importers::darknet {

/// A cfg as RECIPE.
Importer importer();
/// A cfg as `model.cfg`.
Inclusion inclusion();

}  // namespace lockstep::importers::darknet
