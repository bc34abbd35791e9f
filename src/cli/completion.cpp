#include "lockstep/run/recipe/shipped_recipes.hpp"
#include "lockstep/tasks/task.hpp"

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

using Words = std::vector<std::string>;

// Between these two stands a branch for each command and place: after an option, at the first
// operand, or at a word that starts with a dash. Where none applies, bash
// completes a file name.
constexpr std::string_view kOpening = R"bash(_lockstep() {
  local word=$2 place=$3 command=${COMP_WORDS[1]} offers=() offer with_files=
  if [[ $word == -* ]]; then
    place=-
  elif ((COMP_CWORD <= 2)); then
    place=first
  fi
  if ((COMP_CWORD == 1)); then command=; fi
  case "$command $place" in
)bash";

constexpr std::string_view kClosing = R"bash(  esac
  COMPREPLY=()
  for offer in "${offers[@]}"; do
    if [[ $offer == "$word"* ]]; then COMPREPLY+=("$offer"); fi
  done
  if [[ -n $with_files ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
  fi
}
complete -o default -F _lockstep lockstep
)bash";

std::string branch(const std::string& place, const Words& offers, bool with_files = false) {
  if (offers.empty()) return "";
  std::string text = fmt::format("    {}) offers=(", shell_word(place));
  for (const std::string& offer : offers) text += ' ' + shell_word(offer);
  return text + (with_files ? " ) with_files=1 ;;\n" : " ) ;;\n");
}

/// The choices of a value that the help spells `a|b|c`.
Words choices(std::string_view value) {
  Words words;
  while (value.find('|') != std::string_view::npos) {
    words.emplace_back(value.substr(0, value.find('|')));
    value.remove_prefix(words.back().size() + 1);
  }
  if (!words.empty()) words.emplace_back(value);
  return words;
}

std::string branches(const Command& command) {
  std::string text;
  Words options = {"--help"};
  for (const Option& option : command.options) {
    options.push_back("--" + option.name);
    text += branch(command.name + " --" + option.name, choices(option.value));
  }
  text += branch(command.name + " -", options);

  const std::string first = command.name + " first";
  const std::string operand = command.operands.empty() ? "" : command.operands.front();
  if (operand == "RECIPE" || operand == "[RECIPE]") {
    text += branch(first, run::shipped_recipes(), /*with_files=*/true);
  }
  if (operand == "[TASK]") text += branch(first, tasks::task_names());
  if (operand == "SHELL") text += branch(first, {"bash"});
  return text;
}

ExitCode completion(comm::World& world, const Arguments& arguments) {
  if (arguments.operands[0] != "bash") {
    throw BadInput("There is no completion for '{}'. SHELL must be bash.", arguments.operands[0]);
  }
  std::string script(kOpening);
  Words names;
  for (const Command& command : commands()) {
    names.push_back(command.name);
    script += branches(command);
  }
  script += branch(" first", names) + branch(" -", {"--help", "--version"});
  print(world, script.append(kClosing));
  return ExitCode::done;
}

}  // namespace

Command completion_command() {
  return {
      .name = "completion",
      .summary = "Print a script that completes commands, options and recipes in a shell.",
      .operands = {"SHELL"},
      .example = "source <(lockstep completion bash)",
      .run = completion,
  };
}

}  // namespace lockstep::cli
