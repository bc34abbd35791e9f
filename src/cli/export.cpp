#include "lockstep/tools/export.hpp"

#include "lockstep/store/file_kinds.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

std::filesystem::path usual_export(std::filesystem::path model) {
  if (std::filesystem::is_directory(model)) return model / store::kExportFile;
  if (model.extension() == ".h5") return model.replace_extension(".onnx");
  throw BadInput("--out FILE is missing, which only a run or a checkpoint can do without.");
}

ExitCode export_model(comm::World& world, const Arguments& arguments) {
  const std::string out = world.on_root([&] {
    return arguments.has("out") ? arguments.text("out")
                                : usual_export(arguments.operands[0]).string();
  });
  tools::export_model(
      CommandJob(world, arguments).job(), arguments.operands[0],
      {.out = out, .triton = arguments.text("triton"), .overwrite = arguments.has("force")});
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
            "Ends in .onnx, in .safetensors, or in .weights, which gets a .cfg and a .names too. "
            "Default: model.onnx in the run, and NAME.onnx beside a checkpoint."},
           {"triton", "DIR", "With .onnx: also write this model folder for the Triton server."},
           {"force", "", "Replace files that are there."}},
          Occurs::optional),
      .example = "lockstep export outputs/quickstart",
      .run = export_model,
  };
}

}  // namespace lockstep::cli
