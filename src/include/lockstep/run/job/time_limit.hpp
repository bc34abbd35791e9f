#pragma once

#include <optional>
#include <string_view>

#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// Seconds, from "90", "90s", "1.5m", "4h", "2d", or as Slurm writes them: "MM:SS", "HH:MM:SS",
/// "D-HH:MM:SS". None for anything else.
std::optional<double> parse_duration(std::string_view text);

/// Collective. Makes `stop_requested` come true a little before `limit`, which is in seconds from
/// the start of the process; without one, before the end of the Slurm job that this runs in.
void set_time_limit(const Job& job, std::optional<double> limit);

/// The longest step, save and evaluation of this job, in seconds; 0 before the first.
struct Durations {
  double step = 0;
  double save = 0;
  double evaluation = 0;
};

/// Whether the next step or evaluation can be done and saved in `seconds`.
bool has_time(double seconds, const Durations& longest, bool evaluation);

}  // namespace lockstep::run
