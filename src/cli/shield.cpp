#include <cerrno>
#include <csignal>
#include <system_error>

#include <unistd.h>

#include "cli/commands.hpp"

namespace lockstep::cli {

// Blocked rather than ignored, since a launcher installs a handler of its own. Open MPI unblocks
// all signals in the ranks that it starts.
void become_shielded(std::vector<std::string> words) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  throw Failure("Cannot run {}: {}.", words[0], std::generic_category().message(errno));
}

Command shield_command() {
  return {
      .name = "shield",
      .summary = "Run mpirun so that a scheduler's SIGTERM leaves its ranks time to save.",
      .operands = {"COMMAND..."},
      .example = "lockstep shield mpirun -np 4 lockstep train reid/small --data market --out run",
      .run = [](comm::World& /*world*/, const Arguments& arguments) -> ExitCode {
        become_shielded(arguments.operands);
      },
  };
}

}  // namespace lockstep::cli
