#pragma once

#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// Collective. This host's copy of `dataset` in the job's stage folder, made now if need be.
data::Dataset stage_dataset(const Job& job, const data::Dataset& dataset);

}  // namespace lockstep::run
