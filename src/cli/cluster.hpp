#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"

namespace lockstep::cli {

/// `own`, and then the options of every command whose ranks work together.
std::vector<Option> with_cluster_options(std::vector<Option> own);
bool has_cluster_options(const Command& command);

/// What the cluster options ask of the World. Throws BadInput.
comm::WorldOptions world_options(const Arguments& arguments);

/// Collective. Throws BadInput unless all ranks have one build, and were asked to do the same.
void check_launch(comm::World& world, const Command& command, const Arguments& arguments);

/// The option's value in seconds. Throws BadInput unless it is a length of time.
std::optional<double> seconds_of(const Arguments& arguments, const std::string& name);

}  // namespace lockstep::cli
