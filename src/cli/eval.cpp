#include "lockstep/run/evaluate.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode eval(comm::World& world, const Arguments& arguments) {
  run::evaluate(CommandJob(world, arguments).job(), arguments.operands[0], arguments.text("out"));
  return ExitCode::done;
}

}  // namespace

Command eval_command() {
  return {
      .name = "eval",
      .summary = "Evaluate a run, a checkpoint, or a recipe with model.weights.",
      .operands = {"MODEL"},
      .options = with_job_options({{"out", "FILE.h5", "The file for the results.", Occurs::once}}),
      .example = "lockstep eval outputs/small/best.h5 --data market --out outputs/small-best.h5",
      .run = eval,
  };
}

}  // namespace lockstep::cli
