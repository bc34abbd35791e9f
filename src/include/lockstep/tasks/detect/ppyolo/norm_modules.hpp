#pragma once

#include <string>
#include <vector>

namespace lockstep::tasks::detect::ppyolo {

/// The modules of the batch norms of the backbone with this name, each with its dot.
std::vector<std::string> norm_modules(const std::string& backbone);

}  // namespace lockstep::tasks::detect::ppyolo
