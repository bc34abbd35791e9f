#pragma once

#include "lockstep/tasks/importer.hpp"

namespace lockstep::tasks::text {

/// For its Python configs, which are never executed, and its YAML ones.
Importer pytorchocr_importer();

}  // namespace lockstep::tasks::text
