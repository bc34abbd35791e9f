#pragma once

#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "lockstep/run/perf/loader_report.hpp"

namespace lockstep::cli {

/// `model_rate` is the images a second that the model could take, if it was timed.
std::string loader_text(const run::LoaderReport& report, std::optional<double> model_rate,
                        int ranks);
nlohmann::ordered_json loader_json(const run::LoaderReport& report,
                                   std::optional<double> model_rate);

}  // namespace lockstep::cli
