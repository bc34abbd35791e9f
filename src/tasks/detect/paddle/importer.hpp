#pragma once

#include "lockstep/tasks/importer.hpp"

namespace lockstep::tasks::detect::paddle {

/// PaddleDetection's configs of PP-YOLO: today's, and those of its static graphs.
Importer importer();

}  // namespace lockstep::tasks::detect::paddle
