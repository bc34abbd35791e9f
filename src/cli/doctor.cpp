#include "lockstep/tools/doctor.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode doctor(comm::World& world, const Arguments& arguments) {
  const std::string recipe = arguments.operands.empty() ? "" : arguments.operands[0];
  for (const char* option : {"data", "set"}) {
    if (recipe.empty() && arguments.has(option)) {
      throw BadInput("--{0} needs a recipe: lockstep doctor RECIPE --{0} ...", option);
    }
  }
  return tools::doctor(CommandJob(world, arguments).job(), recipe);
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Check hosts, devices and links, and predict the step time of a recipe.",
      .operands = {"[RECIPE]"},
      .options = with_job_options({}, Occurs::optional),
      .example = "mpirun --hostfile hosts lockstep doctor inputs/reid/bot-r50.yaml",
      .run = doctor,
      .takes_pairs = true,
  };
}

}  // namespace lockstep::cli
