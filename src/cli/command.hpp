#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/base/shape.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep::cli {

enum class Occurs { optional, once, repeatedly };

struct Option {
  /// Without dashes.
  std::string name;
  /// What the help calls its value; empty for a switch.
  std::string value;
  std::string help;
  Occurs occurs = Occurs::optional;
};

/// A command line that fits its command.
struct Arguments {
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>> options;
  /// As a shell would take it.
  std::string command_line;

  bool has(const std::string& name) const { return options.contains(name); }
  /// Empty if the option is absent.
  std::string text(const std::string& name) const;
  std::vector<std::string> texts(const std::string& name) const;
  /// Throws BadInput unless the option's value is a whole number from `least` to `most`.
  std::optional<Index> integer(const std::string& name, Index least,
                               Index most = 1'000'000'000) const;
  /// Throws BadInput unless the option's value is a number from `least` to `most`.
  std::optional<double> number(const std::string& name, double least, double most) const;
};

struct Command {
  std::string name;
  std::string summary;
  /// What the help calls each operand. One in brackets may be left out, and a last one that ends in
  /// `...` may be repeated.
  std::vector<std::string> operands;
  std::vector<Option> options;
  std::string example;
  /// Runs on every rank.
  ExitCode (*run)(comm::World& world, const Arguments& arguments) = nullptr;
  /// Whether it looks at run::stop_requested, instead of dying of a signal.
  bool stops_itself = false;
  /// Whether `KEY VALUE` or `KEY=VALUE` after the operands stands for `--set`.
  bool takes_pairs = false;
};

/// In the order of the help.
const std::vector<Command>& commands();

/// `words` are those after the command's name. Throws BadInput, with the usage, if they do not fit.
/// `--help` fits every command.
Arguments parse(const Command& command, const std::vector<std::string>& words);

/// The build, and then a line for each library.
std::string version();
std::string help();
std::string help(const Command& command);

/// Quoted for a shell, if need be.
std::string shell_word(const std::string& word);

/// To standard output, from one rank.
void print(const comm::World& world, const std::string& text);

}  // namespace lockstep::cli
