#pragma once

#include "lockstep/tasks/registry.hpp"

namespace lockstep::tasks {

TaskKind classify_task();
TaskKind reid_task();
TaskKind detect_task();
TaskKind text_task();

}  // namespace lockstep::tasks
