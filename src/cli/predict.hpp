#pragma once

#include "lockstep/run/predict/predict.hpp"

#include "cli/command.hpp"

namespace lockstep::cli {

/// What the options of `predict` ask to be looked for.
run::Search search_of(const Arguments& arguments);

}  // namespace lockstep::cli
