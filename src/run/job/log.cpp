#include "lockstep/run/log.hpp"

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <tuple>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::run {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr int kNarrowestBar = 10;
constexpr double kSecondsBetweenBars = 0.2;

/// Plain progress lines thin out as a job ages, so that a week's log stays readable.
double seconds_between_lines(double age) {
  return std::clamp(age / 30, 10.0, 300.0);
}

/// Never as wide as the terminal, since a wrapped line cannot be redrawn.
std::string bar(double fraction, const std::string& text, int columns) {
  const int room = columns - 1;
  const int width = std::min(30, room - static_cast<int>(text.size()) - 3);
  const auto filled = [&](int whole) {
    return static_cast<int>(std::clamp(fraction, 0.0, 1.0) * whole);
  };
  if (width >= kNarrowestBar) {
    return fmt::format("[{:.<{}}] {}", std::string(filled(width), '#'), width, text);
  }
  // The text itself becomes the bar, in reverse video.
  const std::string line = fmt::format("{:<{}}", text.substr(0, room), room);
  return "\x1b[7m" + line.substr(0, filled(room)) + "\x1b[0m" + line.substr(filled(room));
}

}  // namespace

struct Log::State {
  std::FILE* stream = nullptr;
  int columns = 0;
  bool coloured = false;
  bool bar_shown = false;
  Stopwatch age;
  Stopwatch since_bar;
  Stopwatch since_line;

  /// The lines that are not in the file yet, with their times.
  std::string unfiled;
  io::Descriptor file;
  std::function<bool()> allowed;

  /// A screen that has gone away is no reason to stop training.
  void show(std::string_view text) {
    const std::string all = std::string(bar_shown ? kEraseLine : "").append(text);
    bar_shown = false;
    static_cast<void>(std::fwrite(all.data(), 1, all.size(), stream));
    static_cast<void>(std::fflush(stream));
  }

  void flush_to_file() {
    if (file.get() < 0) return;
    // A full disk is reported by the next checkpoint, which matters more.
    if (allowed()) std::ignore = ::write(file.get(), unfiled.data(), unfiled.size());
    unfiled.clear();
  }
};

Log::Log(std::FILE* stream, int columns) : state_(std::make_unique<State>()) {
  state_->stream = stream;
  state_->columns = columns;
  state_->coloured = columns > 0 && !io::environment("NO_COLOR");
}

Log::~Log() {
  if (state_->bar_shown) state_->show("");
}

void Log::line(Kind kind, const std::string& text) {
  if (state_->stream == nullptr) return;
  const std::string plain = (kind == Kind::warning ? "warning: " : "") + printable(text);
  if (kind == Kind::warning && state_->coloured) {
    state_->show("\x1b[33m" + plain + "\x1b[0m\n");
  } else if (kind != Kind::record) {
    state_->show(plain + '\n');
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  state_->unfiled += fmt::format("{:%Y-%m-%d %H:%M:%S}  {}\n", local, plain);
  state_->flush_to_file();
}

void Log::progress(double fraction, const std::string& text, const std::string& detail) {
  State& state = *state_;
  if (state.stream == nullptr) return;
  if (fraction >= 1 || state.since_line.seconds() >= seconds_between_lines(state.age.seconds())) {
    state.since_line.lap();
    line(state.columns > 0 && fraction < 1 ? Kind::record : Kind::info, text + detail);
  }
  const bool due = !state.bar_shown || state.since_bar.seconds() >= kSecondsBetweenBars;
  if (state.columns > 0 && fraction < 1 && due) {
    state.since_bar.lap();
    state.show(bar(fraction, printable(text), state.columns));
    state.bar_shown = true;
  }
}

void Log::copy_to(const std::filesystem::path& file, std::function<bool()> allowed) {
  state_->file =
      io::Descriptor(::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (state_->file.get() < 0) {
    throw Failure("cannot write {}: {}", file.string(), std::generic_category().message(errno));
  }
  state_->allowed = std::move(allowed);
  state_->flush_to_file();
}

void Log::stop_copying() {
  state_->file = io::Descriptor();
}

}  // namespace lockstep::run
