#pragma once

#include "tasks/detect/detector.hpp"

namespace lockstep::tasks::darknet {

detect::Family family();

}  // namespace lockstep::tasks::darknet
