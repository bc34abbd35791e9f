#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <optional>
#include <utility>

#include "lockstep/base/strings.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::config {
namespace {

bool same_letter(unsigned char a, unsigned char b) {
  return std::tolower(a) == std::tolower(b);
}

/// Levenshtein's, without regard to case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (same_letter(letter, b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Whether one letter after the first is added, dropped, replaced or swapped with the next.
bool is_slip(std::string_view typed, std::string_view word) {
  const auto same =
      static_cast<std::size_t>(std::ranges::mismatch(typed, word).in1 - typed.begin());
  if (same == 0) return false;
  typed.remove_prefix(same);
  word.remove_prefix(same);
  const bool swapped = typed.size() > 1 && word.size() > 1 && typed[0] == word[1] &&
                       typed[1] == word[0] && typed.substr(2) == word.substr(2);
  return swapped || edit_distance(typed, word) <= 1;
}

/// Each of the dotted words may have a slip.
bool is_misspelt(std::string_view name, std::string_view key) {
  const std::size_t name_end = name.find('.');
  const std::size_t key_end = key.find('.');
  if (!is_slip(name.substr(0, name_end), key.substr(0, key_end))) return false;
  if (name_end == std::string_view::npos || key_end == std::string_view::npos)
    return name_end == key_end;
  return is_misspelt(name.substr(name_end + 1), key.substr(key_end + 1));
}

/// What Ultralytics and timm call the same settings.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherNames{{
    {"imgsz", "image.size"},
    {"img_size", "image.size"},
    {"lr0", "optimizer.lr"},
    {"fliplr", "augment.flip"},
    {"hflip", "augment.flip"},
}};

/// Both are in lower case. Lower is likelier. `in_section` says whether `name` begins with a
/// section that exists.
std::optional<int> likelihood(const std::string& name, const std::string& key, bool in_section) {
  const std::pair<std::string_view, std::string_view> both(name, key);
  if (is_misspelt(name, key) || std::ranges::count(kOtherNames, both) > 0) return 0;
  const std::string section = name.substr(0, name.find('.') + 1);
  const std::string rest = name.substr(section.size());
  // One plain word, such as `gamma`, means something else in each section.
  const bool may_move =
      !in_section || key.starts_with(section) || rest.find_first_of("._") != std::string::npos;
  if (key.ends_with('.' + name) || (may_move && ('.' + key).ends_with('.' + rest))) return 1;
  const auto is_longer_by = [&](const char* filler) { return name == key + filler; };
  if (key.starts_with(name + '_') || key.starts_with(name + '.') ||
      std::ranges::any_of(std::array{"_size", "_rate", "_prob", "_probability"}, is_longer_by)) {
    return 2;
  }
  return std::nullopt;
}

}  // namespace

std::string intended_key(std::string_view name, const std::vector<std::string>& keys) {
  const std::string typed = lower_case(std::string(name));
  const std::string section = typed.substr(0, typed.find('.') + 1);
  const bool in_section =
      !section.empty() && std::ranges::any_of(keys, [&](const std::string& key) {
        return lower_case(key).starts_with(section);
      });
  std::string best;
  std::pair<int, std::size_t> least;
  for (const std::string& key : keys) {
    const std::optional<int> rank = likelihood(typed, lower_case(key), in_section);
    if (!rank) continue;
    const std::pair distance(*rank, edit_distance(name, key));
    if (!best.empty() && distance >= least) continue;
    least = distance;
    best = key;
  }
  return best;
}

std::string nearest(std::string_view name, const std::vector<std::string>& names) {
  std::string best;
  // The spelling decides among equals.
  std::pair<std::size_t, std::size_t> least{std::max<std::size_t>(2, name.size() / 3) + 1, 0};
  for (const std::string& candidate : names) {
    const std::size_t edits = edit_distance(name, candidate);
    std::size_t distance = edits;
    // The right word with more to it, or less: `--output`, `--stop`.
    if (name.starts_with(candidate) || candidate.starts_with(name)) {
      distance = std::min<std::size_t>(distance, 2);
    }
    if (std::pair(distance, edits) < least) {
      least = {distance, edits};
      best = candidate;
    }
  }
  return best;
}

}  // namespace lockstep::config
