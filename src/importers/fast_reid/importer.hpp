#pragma once

#include "lockstep/importers/importer.hpp"

namespace lockstep::importers::fast_reid {

/// fast-reid's YAML as RECIPE, in the schema of June 2020 or the current one.
Importer importer();
/// `distill.recipe`.
Inclusion inclusion();

}  // namespace lockstep::importers::fast_reid
