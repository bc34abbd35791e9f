#include "comm/agreed_error.hpp"

#include <algorithm>
#include <new>

namespace lockstep::comm {
namespace {

bool same(const Error& a, const Error& b) {
  return a.code() == b.code() && std::string_view(a.what()) == b.what();
}

std::string note_on_silent_ranks(const std::map<int, Report>& reports, int ranks) {
  const auto silent = ranks - std::ssize(reports);
  if (silent == 0) return "";
  int first = 0;
  while (reports.contains(first)) ++first;
  const std::string others = silent > 1 ? fmt::format(" and {} more", silent - 1) : "";
  return fmt::format(" (rank {}{} did not answer)", first, others);
}

// Removes the first line of `text`, and returns it.
std::string take_line(std::string& text) {
  std::string line = text.substr(0, text.find('\n'));
  text.erase(0, line.size() + 1);
  return line;
}

}  // namespace

AgreedError agree_on_error(const std::map<int, Report>& reports, int ranks) {
  const bool all_answered = std::ssize(reports) == ranks;
  const std::string note = note_on_silent_ranks(reports, ranks);
  const auto able = std::ranges::find_if(reports, [](const auto& r) { return r.second.can_speak; });
  const int speaker = (able == reports.end() ? reports.begin() : able)->first;

  for (const auto& [rank, report] : reports) {
    if (!report.error) continue;
    const Error& error = *report.error;
    if (report.names_culprit) return {error, speaker, false};
    const bool everywhere = all_answered && std::ranges::all_of(reports, [&](const auto& other) {
                              return other.second.error && same(*other.second.error, error);
                            });
    if (everywhere) return {error, speaker, all_answered};
    const std::string named = fmt::format("rank {} on {}: {}", rank, report.host, error.what());
    return {Error(error.code(), named + note), speaker, all_answered};
  }
  return {Failure("a rank failed without saying why{}", note), speaker, all_answered};
}

Error to_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) return Failure("out of memory");
  return {ExitCode::failure, exception.what()};
}

std::string encode(const Error& error) {
  return fmt::format("{}\n{}", static_cast<int>(error.code()), error.what());
}

std::string encode(const Report& report) {
  return fmt::format("{:d}\n{:d}\n{}\n{}", report.can_speak, report.names_culprit, report.host,
                     report.error ? encode(*report.error) : "");
}

std::string encode(const AgreedError& agreed) {
  return fmt::format("{:d}\n{}\n{}", agreed.all_answered, agreed.speaker, encode(agreed.error));
}

Error decode_error(const std::string& text) {
  std::string rest = text;
  const auto code = static_cast<ExitCode>(std::stoi(take_line(rest)));
  return {code, rest};
}

Report decode_report(const std::string& text) {
  std::string rest = text;
  Report report;
  report.can_speak = take_line(rest) == "1";
  report.names_culprit = take_line(rest) == "1";
  report.host = take_line(rest);
  if (!rest.empty()) report.error = decode_error(rest);
  return report;
}

AgreedError decode_agreed_error(const std::string& text) {
  std::string rest = text;
  const bool all_answered = take_line(rest) == "1";
  const int speaker = std::stoi(take_line(rest));
  return {decode_error(rest), speaker, all_answered};
}

}  // namespace lockstep::comm
