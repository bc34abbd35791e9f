#include "lockstep/tools/diff.hpp"

#include <algorithm>

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

std::string summary(const std::string& name, std::size_t width, const store::History& history) {
  std::string line = fmt::format("{:<{}}  step {}  fingerprint {}", name, width, history.step,
                                 history.fingerprint);
  if (!history.eval.steps.empty())
    line += "  " + store::to_string(history.eval.last_row(), history.scored);
  return line + (history.exact ? "\n" : "  (not exact)\n");
}

ExitCode diff(comm::World& world, const Arguments& arguments) {
  const std::string differences = world.on_root([&] {
    const std::vector<std::string>& names = arguments.operands;
    const tools::Outcome first = tools::read_outcome(names[0]);
    const tools::Outcome second = tools::read_outcome(names[1]);
    const std::size_t width = std::max(names[0].size(), names[1].size());
    print(world,
          summary(names[0], width, first.history) + summary(names[1], width, second.history));
    std::string lines;
    for (const std::string& line : tools::differences(first, second)) lines += line + '\n';
    return lines;
  });
  print(world, differences.empty() ? "/model, /train and /eval are identical.\n" : differences);
  return differences.empty() ? ExitCode::done : ExitCode::failure;
}

}  // namespace

Command diff_command() {
  return {
      .name = "diff",
      .summary = "Compare two runs bit for bit; exit 0 if they are identical.",
      .operands = {"RUN", "RUN"},
      .example = "lockstep diff outputs/one-rank outputs/four-ranks",
      .run = diff,
  };
}

}  // namespace lockstep::cli
