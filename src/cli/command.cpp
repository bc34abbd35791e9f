#include "cli/command.hpp"

#include <algorithm>
#include <cstdio>
#include <sstream>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/value_semantic.hpp>

#include "lockstep/base/format.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/run/recipe/recipe.hpp"

namespace lockstep::cli {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpWidth = 100;

po::options_description describe(const Command& command) {
  po::options_description description("Options", kHelpWidth);
  auto add = description.add_options();
  for (const Option& option : command.options) {
    if (option.value.empty()) {
      add(option.name.c_str(), option.help.c_str());
    } else {
      add(option.name.c_str(), po::value<std::string>()->value_name(option.value),
          option.help.c_str());
    }
  }
  add("help,h", "Show this help.");
  return description;
}

std::string usage(const Command& command) {
  std::string text = "lockstep " + command.name;
  for (const std::string& operand : command.operands) text += ' ' + operand;
  for (const Option& option : command.options) {
    if (option.occurs == Occurs::once) text += fmt::format(" --{} {}", option.name, option.value);
  }
  if (!command.options.empty()) text += " [OPTION]...";
  return command.takes_pairs ? text + " [KEY VALUE]..." : text;
}

[[noreturn]] void refuse(const Command& command, const std::string& fault) {
  throw BadInput("{}\nUsage: {}\n`lockstep {} --help` says more.", fault, usage(command),
                 command.name);
}

/// Other trainers take as options what Lockstep takes as keys.
std::string key_like(std::string flag) {
  flag.erase(0, flag.find_first_not_of('-'));
  std::ranges::replace(flag, '-', '_');
  std::vector<std::string> keys{"image.size"};  // Each task declares its own.
  for (const config::Key& key : run::common_keys()) keys.push_back(key.name);
  return config::intended_key(flag, keys);
}

std::string unknown_option(const Command& command, const std::string& word) {
  std::vector<std::string> names;
  names.reserve(command.options.size());
  for (const Option& option : command.options) names.push_back("--" + option.name);
  const std::string flag = word.substr(0, word.find('='));
  const std::string guess = config::nearest(flag, names);
  const std::string key = std::ranges::count(names, "--set") > 0 ? key_like(flag) : "";
  if (!key.empty() && (guess.empty() || flag == "--" + key)) {
    return fmt::format("{} has no option {}. Did you mean the recipe's key, --set {}=VALUE?",
                       command.name, word, key);
  }
  return fmt::format("{} has no option {}.{}", command.name, word,
                     guess.empty() ? "" : " Did you mean " + guess + "?");
}

/// Keeps a negative number from being taken for an option.
std::vector<po::option> negative_operand(std::vector<std::string>& words) {
  const std::string word = words.front();
  if (!word.starts_with('-') || word.find_first_of("0123456789.") != 1) return {};
  words.erase(words.begin());
  po::option operand("", {word});
  operand.original_tokens = {word};
  return {operand};
}

/// Turns the words after the operands into overrides. A last word without a value stays.
void take_pairs(const Command& command, Arguments& arguments) {
  std::vector<std::string>& words = arguments.operands;
  const std::size_t first = command.operands.size();
  while (words.size() > first) {
    const bool joined = words[first].find('=') != std::string::npos;
    if (!joined && words.size() == first + 1) return;
    arguments.options["set"].push_back(joined ? words[first]
                                              : words[first] + '=' + words[first + 1]);
    const auto start = words.begin() + static_cast<std::ptrdiff_t>(first);
    words.erase(start, start + (joined ? 1 : 2));
  }
}

void check(const Command& command, const Arguments& arguments) {
  const std::size_t given = arguments.operands.size();
  const bool open_ended = !command.operands.empty() && command.operands.back().ends_with("...");
  if (given > command.operands.size() && !open_ended) {
    refuse(command, fmt::format("'{}' is one argument too many.",
                                arguments.operands[command.operands.size()]));
  }
  if (given < command.operands.size() && !command.operands[given].starts_with('[')) {
    refuse(command, command.operands[given] + " is missing.");
  }
  for (const Option& option : command.options) {
    const std::vector<std::string> values = arguments.texts(option.name);
    if (option.occurs == Occurs::once && values.empty()) {
      refuse(command, fmt::format("--{} {} is missing.", option.name, option.value));
    }
    if (option.occurs != Occurs::repeatedly && values.size() > 1) {
      refuse(command, fmt::format("--{} is given twice.", option.name));
    }
    if (std::ranges::any_of(
            values, [](const auto& value) { return value.empty() || value.starts_with("--"); })) {
      refuse(command, fmt::format("--{} lacks its {}.", option.name, option.value));
    }
  }
}

}  // namespace

std::vector<std::string> Arguments::texts(const std::string& name) const {
  return has(name) ? options.at(name) : std::vector<std::string>();
}

std::string Arguments::text(const std::string& name) const {
  return has(name) ? options.at(name).front() : "";
}

std::optional<Index> Arguments::integer(const std::string& name, Index least, Index most) const {
  if (!has(name)) return std::nullopt;
  const std::string flag = "--" + name;
  const auto key = config::integer(flag, config::kRequired, "")
                       .between(static_cast<double>(least), static_cast<double>(most));
  return config::Recipe({key}, {{flag, {.items = {text(name)}}, "command line"}}).integer(flag);
}

std::optional<double> Arguments::number(const std::string& name, double least, double most) const {
  if (!has(name)) return std::nullopt;
  const std::string flag = "--" + name;
  const auto key = config::number(flag, config::kRequired, "").between(least, most);
  return config::Recipe({key}, {{flag, {.items = {text(name)}}, "command line"}}).number(flag);
}

Arguments parse(const Command& command, const std::vector<std::string>& words) {
  Arguments arguments{.command_line = "lockstep " + command.name};
  for (const std::string& word : words) {
    arguments.command_line += ' ' + shell_word(without_secrets(word));
  }

  // An abbreviation that works today would break when an option is added.
  constexpr int kStyle =
      po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
  const po::options_description description = describe(command);
  try {
    const auto parsed = po::command_line_parser(words)
                            .options(description)
                            .style(kStyle)
                            .extra_style_parser(negative_operand)
                            .allow_unregistered()
                            .run();
    for (const po::option& item : parsed.options) {
      if (item.unregistered) refuse(command, unknown_option(command, item.original_tokens.at(0)));
      auto& values =
          item.position_key >= 0 ? arguments.operands : arguments.options[item.string_key];
      values.insert(values.end(), item.value.begin(), item.value.end());
    }
  } catch (const po::error& error) {
    refuse(command, error.what());
  }
  if (command.takes_pairs) take_pairs(command, arguments);
  if (!arguments.has("help")) check(command, arguments);
  return arguments;
}

std::string help() {
  std::string text =
      "Lockstep trains vision models to the same bits on any number of ranks.\n\n"
      "Usage: [mpirun -np N] lockstep COMMAND ...\n\nCommands:\n";
  for (const Command& command : commands())
    text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  text += "\nExamples:\n";
  for (const Command& command : commands()) text += fmt::format("  {}\n", command.example);
  return text +
         "\n`lockstep COMMAND --help` lists a command's options; `lockstep --version` names the "
         "build and its libraries.\n"
         "Exit codes: 0 done, 1 failure, 2 bad input, 75 saved on a signal or time limit (run "
         "again).\n";
}

std::string help(const Command& command) {
  std::ostringstream options;
  options << describe(command);
  return fmt::format("{}\n\nUsage: {}\n\n{}\nExample:\n  {}\n", command.summary, usage(command),
                     options.str(), command.example);
}

std::string shell_word(const std::string& word) {
  const auto safe = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./=:,+@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, safe)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + '\'';
}

void print(const comm::World& world, const std::string& text) {
  if (!world.is_root()) return;
  if (std::fputs(printable(text).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw Failure("Cannot write to standard output: {}.", std::generic_category().message(errno));
  }
}

}  // namespace lockstep::cli
