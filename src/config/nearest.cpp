#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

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

std::string_view last_part(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

}  // namespace

std::string nearest(std::string_view name, const std::vector<std::string>& names) {
  std::string best;
  // The spelling decides among equals, such as the many keys that end in `enabled`.
  std::pair<std::size_t, std::size_t> least{std::max<std::size_t>(2, name.size() / 3) + 1, 0};
  for (const std::string& candidate : names) {
    const std::size_t edits = edit_distance(name, candidate);
    std::size_t distance = edits;
    // The right word in the wrong section, or with more to it: `lr`, `batch_size`.
    if (edit_distance(last_part(name), last_part(candidate)) == 0)
      distance = std::min<std::size_t>(distance, 1);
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
