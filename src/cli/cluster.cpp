#include "cli/cluster.hpp"

#include <algorithm>

#include "lockstep/comm/network.hpp"
#include "lockstep/run/job/launch.hpp"
#include "lockstep/run/job/time_limit.hpp"
#include "lockstep/store/build.hpp"

namespace lockstep::cli {
namespace {

constexpr double kDefaultHangTimeout = 300;
constexpr double kLongestDuration = 1e9;

}  // namespace

std::vector<Option> with_cluster_options(std::vector<Option> own) {
  own.push_back(
      {"network", "CIDR",
       "The network for MPI and NCCL, as 10.0.0.0/24; each host finds its own interface."});
  own.push_back(
      {"hang-timeout", "TIME",
       "End the job if a rank is frozen or stuck for this long. Default: 5m; 0 for never."});
  return own;
}

bool has_cluster_options(const Command& command) {
  return std::ranges::count(command.options, "network", &Option::name) > 0;
}

comm::WorldOptions world_options(const Arguments& arguments) {
  const double timeout = seconds_of(arguments, "hang-timeout").value_or(kDefaultHangTimeout);
  if (timeout > 0 && timeout < 1) throw BadInput("--hang-timeout must be a second or more, or 0.");
  return {.network = arguments.has("network") ? comm::Subnet(arguments.text("network")).text() : "",
          .hang_timeout = timeout};
}

void check_launch(comm::World& world, const Command& command, const Arguments& arguments) {
  run::require_agreement(world, "build", std::string(store::this_build().identity),
                         "Install the same program on every host; `lockstep --version` names it.");
  // Rank 0 hands out the recipe's file, but each rank has a command line. Paths may differ.
  std::string request = command.name;
  for (const char* name : {"set", "device", "stop-after", "hang-timeout"}) {
    for (const std::string& value : arguments.texts(name)) {
      request += fmt::format("\n--{} {}", name, value);
    }
  }
  if (arguments.has("mixed-devices")) request += "\n--mixed-devices";
  run::require_agreement(world, "recipe or options", request + '\n', "Give all the same command.");
}

std::optional<double> seconds_of(const Arguments& arguments, const std::string& name) {
  if (!arguments.has(name)) return std::nullopt;
  const auto seconds = run::parse_duration(arguments.text(name));
  if (seconds && *seconds <= kLongestDuration) return seconds;
  throw BadInput("--{} is '{}', but must be a time such as 90s, 30m, 4h, 3:30:00 or 1-12:00:00.",
                 name, arguments.text(name));
}

}  // namespace lockstep::cli
