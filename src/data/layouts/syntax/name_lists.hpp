#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

// Cells that hold several names: `cat|dog`, `cat dog`, or Python's `['cat', 'dog']`, `('cat',)`
// and the like.

namespace lockstep::data {

/// The first of `|`, `;` and `,` that any of `cells` has. Python's lists have the last.
std::optional<char> list_mark(const std::set<std::string>& cells);

/// Without the empty ones. A `separator` of 0 leaves the cell whole.
std::vector<std::string> names_in_cell(const std::string& cell, char separator);

/// What the cells of a column show when `separator` cuts them into names.
struct ListSigns {
  ListSigns(const std::set<std::string>& cells, char separator);

  /// The cell with the most names, if it has several.
  std::string longest;
  bool are_numbers = true;
  /// Whether each cell is a vector of one length, with a 0 or a 1 for each class.
  bool are_flags = false;
  /// Whether there are more cells than names.
  bool combines = false;
  /// Whether a name stands both alone and among others.
  bool recurs = false;
  /// How many different numbers of names the cells have.
  std::size_t lengths = 0;
};

}  // namespace lockstep::data
