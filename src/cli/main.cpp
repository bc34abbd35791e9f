#include <algorithm>
#include <csignal>
#include <cstdio>

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/build.hpp"
#include "lockstep/run/process.hpp"
#include "lockstep/run/words.hpp"

#include "cli/command.hpp"

namespace lockstep::cli {
namespace {

using Words = std::vector<std::string>;

const Command* find_command(const std::string& name) {
  const auto found = std::ranges::find(commands(), name, &Command::name);
  return found == commands().end() ? nullptr : &*found;
}

const Command& require_command(const std::string& name) {
  if (const Command* command = find_command(name)) return *command;
  Words names;
  for (const Command& command : commands()) names.push_back(command.name);
  const std::string guess = config::nearest(name, names);
  throw BadInput("'{}' is no command. {}", name,
                 guess.empty() ? "`lockstep --help` lists them." : "Did you mean " + guess + "?");
}

std::string version() {
  const run::Build& build = run::this_build();
  return fmt::format("lockstep {} (commit {}, build {}, {})\n", build.version, build.commit,
                     build.identity, build.compiler);
}

ExitCode dispatch(comm::World& world, const Words& words) {
  if (words.empty()) throw BadInput("A command is missing.\n\n{}", help());
  if (words[0] == "--version") {
    print(world, version());
  } else if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    print(world, words.size() > 1 ? help(require_command(words[1])) : help());
  } else {
    const Command& command = require_command(words[0]);
    const Arguments arguments = parse(command, {words.begin() + 1, words.end()});
    if (!arguments.has("help")) return command.run(world, arguments);
    print(world, help(command));
  }
  return ExitCode::done;
}

void report(const char* message) {
  static_cast<void>(std::fputs(("lockstep: " + run::printable(message) + '\n').c_str(), stderr));
}

ExitCode run_program(const Words& words) {
  // A file size limit then fails a write as a full disk does, instead of killing.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const Command* command = words.empty() ? nullptr : find_command(words[0]);
  if (command != nullptr && command->stops_itself) run::catch_stop_signals();

  comm::World world;
  try {
    return dispatch(world, words);
  } catch (const std::exception& error) {
    const Error agreed = world.fail(error);
    if (world.speaks()) report(agreed.what());
    return agreed.code();
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(lockstep::cli::run_program({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    lockstep::cli::report(error.what());
    return static_cast<int>(lockstep::ExitCode::failure);
  }
}
