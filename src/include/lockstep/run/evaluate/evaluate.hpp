#pragma once

#include <filesystem>

#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// Evaluates `model` (a run, a checkpoint, or a recipe with `model.weights`) on the job's data, and
/// writes the results to `out`. Collective.
void evaluate(const Job& job, const std::filesystem::path& model, const std::filesystem::path& out);

}  // namespace lockstep::run
