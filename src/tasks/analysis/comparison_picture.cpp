#include <algorithm>
#include <array>
#include <map>

#include <fmt/ranges.h>

#include "tasks/analysis/comparison.hpp"

namespace lockstep::tasks::analysis {
namespace {

/// How a verdict shows.
struct Look {
  const char* one;
  const char* several;
  pictures::Colour colour;
};

/// In the order of Verdict.
constexpr std::array<Look, 6> kLooks{{{"right", "right", {0, 200, 110}},
                                      {"missed", "missed", {255, 200, 0}},
                                      {"false alarm", "false alarms", {235, 45, 60}},
                                      {"wrong class", "wrong classes", {200, 50, 220}},
                                      {"loose", "loose", {0, 215, 235}},
                                      {"duplicate", "duplicates", {255, 135, 20}}}};

const Look& look_of(Verdict verdict) {
  return kLooks.at(static_cast<std::size_t>(verdict));
}

std::string summary_of(const std::vector<Comparison::Outcome>& outcomes) {
  std::map<Verdict, Index> counts;
  for (const Comparison::Outcome& outcome : outcomes) ++counts[outcome.verdict];
  std::vector<std::string> parts;
  for (const auto& [verdict, count] : counts) {
    const Look& look = look_of(verdict);
    parts.push_back(fmt::format("{} {}", count, count == 1 ? look.one : look.several));
  }
  return parts.empty() ? "nothing labelled or found" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

Picture Comparison::draw(const pictures::Scene& scene, double threshold,
                         const std::vector<std::string>& classes) const {
  // More would hide the image.
  constexpr Index kMostTags = 12;
  const std::vector<Outcome> outcomes = judge(static_cast<float>(threshold));
  const Index right = std::ranges::count(outcomes, Verdict::right, &Outcome::verdict);
  const bool tags_mistakes = std::ssize(outcomes) - right <= kMostTags;
  const bool tags_all = std::ssize(outcomes) <= kMostTags && !classes.empty();
  const auto named = [&](std::int32_t label) {
    return classes.empty() ? "" : pictures::name_of(label, classes) + ' ';
  };
  const auto tag_of = [&](const Outcome& outcome) {
    const auto& [verdict, truth, found] = outcome;
    if (verdict == Verdict::missed) return named(truths_[truth].label) + look_of(verdict).one;
    std::string tag = fmt::format("{}{:.2f}", named(found_[found].label), found_[found].score);
    if (verdict == Verdict::right) return tag;
    if (verdict != Verdict::wrong_class) return tag + ' ' + look_of(verdict).one;
    return tag + ", but is " + pictures::name_of(truths_[truth].label, classes);
  };

  std::vector<pictures::Mark> marks;
  for (const auto& [verdict, truth, found] : outcomes) {
    if (truth == kNeither || found == kNeither) continue;
    // Edged, so that it shows on light images too.
    marks.push_back({truths_[truth].outline, pictures::kSlate});
    marks.push_back({.outline = truths_[truth].outline, .colour = pictures::kWhite, .thin = true});
  }
  for (const Outcome& outcome : outcomes) {
    const auto& [verdict, truth, found] = outcome;
    const bool tagged = verdict == Verdict::right ? tags_all : tags_mistakes;
    marks.push_back(
        {found == kNeither ? truths_[truth].outline : pictures::outline_of(found_[found]),
         look_of(verdict).colour, tagged ? tag_of(outcome) : ""});
  }
  return {pictures::with_marks(scene, marks), fmt::format("{}: {}", file_, summary_of(outcomes))};
}

}  // namespace lockstep::tasks::analysis
