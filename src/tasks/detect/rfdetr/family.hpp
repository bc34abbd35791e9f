#pragma once

#include "tasks/detect/detector.hpp"

namespace lockstep::tasks::detect::rfdetr {

Family family();

}  // namespace lockstep::tasks::detect::rfdetr
