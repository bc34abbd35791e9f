#include "lockstep/tools/inspect.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode inspect(comm::World& world, const Arguments& arguments) {
  const CommandJob command(world, arguments);
  run::do_on_root(world, [&] {
    tools::inspect_dataset(command.job(), arguments.operands[0], arguments.text("format"),
                           arguments.has("multi-label"), arguments.text("out"));
  });
  return ExitCode::done;
}

}  // namespace

Command inspect_command() {
  return {
      .name = "inspect",
      .summary = "Write a dataset's splits, classes, pictures and suspects as one HTML page.",
      .operands = {"DATA"},
      .options = {{"out", "FILE.html", "The page.", Occurs::once},
                  format_option(),
                  multi_label_option(),
                  {"cache-dir", "DIR",
                   "Where raw datasets are packed. Default: ~/.cache/lockstep/datasets."},
                  threads_option()},
      .example = "lockstep inspect cells --out cells.html",
      .run = inspect,
  };
}

}  // namespace lockstep::cli
