#pragma once

#include <string>
#include <string_view>

#include "lockstep/tasks/detect/darknet/cfg.hpp"

namespace lockstep::tasks::darknet {

/// The layers of a cfg. `source` names the text in messages.
inline Network parse_cfg(std::string_view text, const std::string& source) {
  return network_from(parse_sections(text, source));
}

}  // namespace lockstep::tasks::darknet
