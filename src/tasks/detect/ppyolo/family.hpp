#pragma once

#include "tasks/detect/detector.hpp"

namespace lockstep::tasks::detect::ppyolo {

/// PP-YOLO, its v2 and its tiny form.
Family family();

}  // namespace lockstep::tasks::detect::ppyolo
