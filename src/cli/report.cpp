#include "lockstep/tools/report.hpp"

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

ExitCode report(comm::World& world, const Arguments& arguments) {
  print(world, world.on_root([&] {
    const auto [file, moved] = tools::write_report(
        {arguments.operands.begin(), arguments.operands.end()}, arguments.text("out"));
    return fmt::format("{}{}Wrote {}.\n", moved, moved.empty() ? "" : "\n", file.string());
  }));
  return ExitCode::done;
}

}  // namespace

Command report_command() {
  return {
      .name = "report",
      .summary = "Write a run's curves, figures and pictures as one HTML page, or overlay runs.",
      .operands = {"RUN..."},
      .options = {{"out", "FILE.html",
                   "The page. Default: report.html in RUN, or in the current folder for several."}},
      .example = "lockstep report outputs/small outputs/large --out both.html",
      .run = report,
  };
}

}  // namespace lockstep::cli
