#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace lockstep {

enum class ExitCode { done = 0, failure = 1, bad_input = 2, run_again = 75 };

/// An error whose message is written for the user: what, where, and the remedy if there is one.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

/// The command, recipe, dataset or a file that the user named is at fault.
class BadInput : public Error {
 public:
  template <class... Args>
  explicit BadInput(fmt::format_string<Args...> format, Args&&... args)
      : Error(ExitCode::bad_input, fmt::format(format, std::forward<Args>(args)...)) {}
};

/// An error that is not the user's: the system, a library, divergence, or a mistake in Lockstep.
class Failure : public Error {
 public:
  template <class... Args>
  explicit Failure(fmt::format_string<Args...> format, Args&&... args)
      : Error(ExitCode::failure, fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace lockstep
