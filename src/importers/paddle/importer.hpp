#pragma once

#include "lockstep/importers/importer.hpp"

namespace lockstep::importers::paddle {

/// PaddleDetection's configs of PP-YOLO: today's, and those of its static graphs.
Importer importer();

}  // namespace lockstep::importers::paddle
