#include "lockstep/run/job/time_limit.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <ctime>
#include <memory>

#include "lockstep/base/activity.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/run/job/process.hpp"

namespace lockstep::run {
namespace {

constexpr double kMinute = 60;
constexpr double kHour = 60 * kMinute;
constexpr double kDay = 24 * kHour;

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text.front())) == 0) return {};
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// "SS", "MM:SS" or "HH:MM:SS".
std::optional<double> parse_clock(std::string_view text) {
  double seconds = 0;
  for (const double unit : {1.0, kMinute, kHour}) {
    const std::size_t colon = text.rfind(':');
    const auto field = parse_number(text.substr(colon + 1));
    if (!field) break;
    seconds += *field * unit;
    if (colon == std::string_view::npos) return seconds;
    text = text.substr(0, colon);
  }
  return std::nullopt;
}

std::string ask_squeue() {
  // NOLINTNEXTLINE(bugprone-command-processor): a fixed command, whose variable the shell quotes.
  std::FILE* pipe = popen(R"(timeout 20 squeue -h -j "$SLURM_JOB_ID" -o %L 2>/dev/null)", "r");
  if (pipe == nullptr) return "";
  std::array<char, 64> line{};
  const std::string answer = std::fgets(line.data(), line.size(), pipe) ? line.data() : "";
  pclose(pipe);
  return answer.substr(0, answer.find('\n'));
}

std::optional<double> seconds_left_in_slurm(Log& log) {
  if (!io::environment("SLURM_JOB_ID")) return std::nullopt;
  // Since Slurm 23.02.
  if (const auto end = parse_number(io::environment("SLURM_JOB_END_TIME").value_or(""))) {
    return std::max(0.0, *end - static_cast<double>(std::time(nullptr)));
  }
  const ActivityScope activity("asking squeue for the time limit");
  const std::string answer = ask_squeue();
  if (answer.empty()) log.warn("squeue did not tell this job's time limit. Give --time-limit.");
  return parse_duration(answer);
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  for (const auto& [suffix, unit] :
       {std::pair{'s', 1.0}, {'m', kMinute}, {'h', kHour}, {'d', kDay}}) {
    if (!text.ends_with(suffix)) continue;
    const auto count = parse_number(text.substr(0, text.size() - 1));
    return count ? std::optional(*count * unit) : std::nullopt;
  }
  const std::size_t dash = text.find('-');
  if (dash == std::string_view::npos) return parse_clock(text);
  const auto days = parse_number(text.substr(0, dash));
  const auto rest = parse_clock(text.substr(dash + 1));
  if (!days || !rest || std::ranges::count(text, ':') != 2) return std::nullopt;
  return *days * kDay + *rest;
}

void set_time_limit(const Job& job, std::optional<double> limit) {
  double left = -1;
  do_on_root(*job.world, [&] {
    left = limit ? std::max(0.0, *limit - seconds_since_start())
                 : seconds_left_in_slurm(*job.log).value_or(-1);
  });
  job.world->broadcast(std::as_writable_bytes(std::span(&left, 1)));
  if (left < 0) return;
  job.log->info("{} leaves {}; the job will save and stop before then.",
                limit ? "--time-limit" : "Slurm's time limit", clock_time(left));
  // For ending MPI and requeueing, and for a first save, which has yet to be timed.
  const double reserve = std::clamp(left / 10, 1.0, kMinute);
  request_stop_in(left - reserve);
}

bool has_time(double seconds, const Durations& longest, bool evaluation) {
  // A checkpoint may be under way when the last one is wanted, and an evaluation adds best.h5.
  const double work = evaluation ? 1.1 * longest.evaluation + longest.save : 2 * longest.step;
  return seconds > work + 2 * longest.save;
}

}  // namespace lockstep::run
