#include "lockstep/run/evaluate/evaluate.hpp"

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
      .options = with_job_options(
          {{"out", "FILE.h5",
            "The file for the results. Default: eval.h5 in the run or in the output folder of a "
            "peer's config, and NAME.eval.h5 beside a checkpoint."}},
          Occurs::optional),
      .example = "lockstep eval outputs/small",
      .run = eval,
      .takes_pairs = true,
  };
}

}  // namespace lockstep::cli
