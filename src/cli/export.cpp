#include "lockstep/tools/export.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode export_model(comm::World& world, const Arguments& arguments) {
  tools::export_model(CommandJob(world, arguments).job(), arguments.operands[0],
                      arguments.text("out"), arguments.has("force"));
  return ExitCode::done;
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .summary = "Write a trained Darknet network as cfg, weights and class names.",
      .operands = {"MODEL"},
      .options =
          with_job_options({{"out", "FILE.weights",
                             "The weights. FILE.cfg and FILE.names go beside them.", Occurs::once},
                            {"force", "", "Replace files that are there."}},
                           Occurs::optional),
      .example = "lockstep export outputs/pruned --out pruned.weights",
      .run = export_model,
  };
}

}  // namespace lockstep::cli
