#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "lockstep/base/format.hpp"

namespace lockstep::run {

/// What a job tells its user: on a stream, and in a file as well once it has one.
class Log {
 public:
  /// Says nothing if `stream` is null, as on all ranks but the first. `columns` is the width of the
  /// terminal that shows the stream, or 0 if none does.
  explicit Log(std::FILE* stream = nullptr, int columns = 0);
  ~Log();
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) {
    line(Kind::info, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    line(Kind::warning, fmt::format(format, std::forward<Args>(args)...));
  }
  /// Writes `text` to the file, but not to the stream.
  void record(const std::string& text) { line(Kind::record, text); }

  /// Shows how far some work has come, and may be called at any rate: a bar on a terminal,
  /// and a plain line now and then elsewhere. `detail` is left out of the bar.
  void progress(double fraction, const std::string& text, const std::string& detail = "");

  /// Appends the lines so far, and all later ones, to `file`, for as long as `allowed` holds.
  void copy_to(const std::filesystem::path& file, std::function<bool()> allowed);
  void stop_copying();

 private:
  enum class Kind { info, warning, record };
  void line(Kind kind, const std::string& text);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::run
