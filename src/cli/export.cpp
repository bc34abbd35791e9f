#include "lockstep/tools/export.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode export_model(comm::World& world, const Arguments& arguments) {
  tools::export_model(CommandJob(world, arguments).job(), arguments.operands[0],
                      {.out = arguments.text("out"),
                       .triton = arguments.text("triton"),
                       .overwrite = arguments.has("force")});
  return ExitCode::done;
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .summary = "Write a model as ONNX, as safetensors, or in Darknet's files.",
      .operands = {"MODEL"},
      .options = with_job_options(
          {{"out", "FILE",
            "Ends in .onnx, in .safetensors, or in .weights, which gets a .cfg and a .names too.",
            Occurs::once},
           {"triton", "DIR", "With .onnx: also write this model folder for the Triton server."},
           {"force", "", "Replace files that are there."}},
          Occurs::optional),
      .example = "lockstep export outputs/quickstart --out model.onnx",
      .run = export_model,
  };
}

}  // namespace lockstep::cli
