#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "lockstep/base/format.hpp"
#include "lockstep/cli/main.hpp"
#include "lockstep/comm/launcher.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/run/job/process.hpp"

#include "cli/cluster.hpp"
#include "cli/commands.hpp"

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

ExitCode execute(comm::World& world, const Command& command, const Arguments& arguments) {
  if (has_cluster_options(command)) {
    // Only now can a fault in them be reported once, for all ranks.
    static_cast<void>(world_options(arguments));
    check_launch(world, command, arguments);
  }
  return command.run(world, arguments);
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
    if (!arguments.has("help")) return execute(world, command, arguments);
    print(world, help(command));
  }
  return ExitCode::done;
}

void print_error(const char* message) {
  static_cast<void>(std::fputs(("lockstep: " + printable(message) + '\n').c_str(), stderr));
}

/// None for a command whose ranks do not work together, and for words that `dispatch` will refuse.
std::optional<comm::WorldOptions> early_options(const Command* command, const Words& words) {
  if (command == nullptr || !has_cluster_options(*command)) return std::nullopt;
  try {
    const Arguments arguments = parse(*command, {words.begin() + 1, words.end()});
    // Ranks are checked on a host that may lack the job's network.
    if (arguments.has("help") || arguments.has("check-ranks")) return std::nullopt;
    comm::WorldOptions options = world_options(arguments);
    options.report = print_error;
    options.stop = &run::stop_signalled();
    return options;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

/// For processes that cannot agree on a speaker. Those that keep quiet linger, or the launcher
/// would kill the one that speaks.
ExitCode refuse_alone(const std::string& message, bool speaks) {
  if (speaks) {
    print_error(message.c_str());
  } else {
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  return ExitCode::bad_input;
}

ExitCode run_program(const Words& words) {
  // Before MPI would take it for a rank, and because its words are another program's.
  if (words.size() > 1 && words[0] == "shield" && !words[1].starts_with('-')) {
    become_shielded({words.begin() + 1, words.end()});
  }
  run::seconds_since_start();
  run::share_one_heap_if_limited();
  // A file size limit then fails a write as a full disk does, instead of killing.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const Command* command = words.empty() ? nullptr : find_command(words[0]);
  if (command != nullptr && command->stops_itself) run::catch_stop_signals();

  const auto options = early_options(command, words);
  std::optional<comm::World> world;
  try {
    world.emplace(options.value_or(comm::WorldOptions()));
  } catch (const BadInput& error) {
    return refuse_alone(error.what(), comm::launcher_local_rank(comm::process_environment) == 0);
  }
  if (const auto split = comm::separate_jobs(comm::process_environment, world->size());
      split && options) {
    return refuse_alone(*split, comm::launcher_rank(comm::process_environment) == 0);
  }

  try {
    return dispatch(*world, words);
  } catch (const std::exception& error) {
    const Error agreed = world->fail(error);
    if (world->speaks()) print_error(agreed.what());
    return agreed.code();
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return static_cast<int>(run_program({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    print_error(error.what());
    return static_cast<int>(ExitCode::failure);
  }
}

}  // namespace lockstep::cli
