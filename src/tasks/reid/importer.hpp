#pragma once

#include "lockstep/tasks/importer.hpp"

namespace lockstep::tasks::reid {

/// fast-reid's YAML as RECIPE, in the schema of June 2020 or the current one.
Importer importer();

}  // namespace lockstep::tasks::reid
