#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/run/log.hpp"

namespace lockstep::run {

/// A table with a row for each class, if there are such figures. A long one stays off the screen.
void log_per_class(Log& log, const std::map<std::string, std::vector<double>>& per_class,
                   const std::vector<std::string>& class_names);

}  // namespace lockstep::run
