#include <algorithm>
#include <cctype>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

namespace lockstep::tasks::darknet {
namespace {

constexpr std::size_t kShownBytes = 60;
constexpr std::size_t kMaxKeys = 200;

/// Darknet reads a line with all its spaces taken out.
std::string significant(std::string_view line) {
  std::string kept(line.substr(0, line.find_first_of("#;")));
  std::erase_if(kept, [](unsigned char letter) { return std::isspace(letter) != 0; });
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  for (auto at = kept.find(kNoBreakSpace); at != std::string::npos;
       at = kept.find(kNoBreakSpace, at)) {
    kept.erase(at, kNoBreakSpace.size());
  }
  return kept;
}

config::Value value_of(std::string_view text) {
  if (text.ends_with(',')) text.remove_suffix(1);
  config::Value value{.list = text.find(',') != std::string_view::npos};
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    value.items.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return value;
}

void add_line(std::vector<Section>& sections, const std::string& line, const std::string& origin) {
  if (line.starts_with('[') && line.ends_with(']')) {
    sections.push_back({.name = line.substr(1, line.size() - 2), .origin = origin});
    return;
  }
  const std::size_t equals = line.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw BadInput("{}: '{}' is neither a [section] nor key=value. Start a comment with #.", origin,
                   line.substr(0, kShownBytes));
  }
  const std::string key = line.substr(0, equals);
  if (sections.empty()) {
    throw BadInput("{}: {} stands before any section. A cfg starts with [net].", origin,
                   key.substr(0, kShownBytes));
  }
  Section& section = sections.back();
  if (section.settings.size() + section.repeats.size() == kMaxKeys) {
    throw BadInput("{}: a section holds at most {} keys.", origin, kMaxKeys);
  }
  const bool repeated = std::ranges::count(section.settings, key, &config::Setting::key) > 0;
  (repeated ? section.repeats : section.settings)
      .push_back({key, value_of(line.substr(equals + 1)), origin});
}

}  // namespace

std::vector<Section> parse_sections(std::string_view text, const std::string& source) {
  std::vector<Section> sections;
  for (Index number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    if (const std::string line = significant(text.substr(0, end)); !line.empty()) {
      add_line(sections, line, fmt::format("{}:{}", source, number));
    }
    text.remove_prefix(end);
  }
  if (sections.empty()) throw BadInput("{}: there is no [section] in it, so it is no cfg.", source);
  return sections;
}

bool is_net(const Section& section) {
  return section.name == "net" || section.name == "network";
}

config::Recipe checked(const Section& section, const std::vector<config::Key>& keys) {
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const config::Key& key : keys) {
    names.push_back(key.name);
    if (key.fallback == config::kRequired &&
        std::ranges::count(section.settings, key.name, &config::Setting::key) == 0) {
      throw BadInput("{0}: [{1}] lacks {2}. Add a line `{2}=...` with {3}.", section.origin,
                     section.name, key.name, config::expectation(key));
    }
  }
  for (const config::Setting& setting : section.settings) {
    if (std::ranges::count(names, setting.key) > 0) continue;
    const std::string guess = config::nearest(setting.key, names);
    throw BadInput("{}: the key '{}' of [{}] is not supported. {}", setting.origin,
                   setting.key.substr(0, kShownBytes), section.name,
                   guess.empty() ? fmt::format("Its keys are {}.", fmt::join(names, ", "))
                                 : "Did you mean " + guess + "?");
  }
  return {keys, section.settings};
}

}  // namespace lockstep::tasks::darknet
