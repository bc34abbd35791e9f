#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/base/error_analysis.hpp"
#include "lockstep/run/log.hpp"

namespace lockstep::run {

/// A table with a row for each class, if there are such figures. A long one stays off the screen.
void log_per_class(Log& log, const std::map<std::string, std::vector<double>>& per_class,
                   const std::vector<std::string>& class_names);

/// A line with the mistakes at the threshold, if there is one.
void log_errors(Log& log, const ErrorAnalysis& errors);

}  // namespace lockstep::run
