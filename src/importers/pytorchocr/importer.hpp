#pragma once

#include "lockstep/importers/importer.hpp"

namespace lockstep::importers::pytorchocr {

/// PytorchOCR's Python configs, which are never executed, and its YAML ones.
Importer importer();

}  // namespace lockstep::importers::pytorchocr
