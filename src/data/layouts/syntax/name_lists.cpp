#include "data/layouts/syntax/name_lists.hpp"

#include <algorithm>

#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

bool is_quote(char letter) {
  return letter == '\'' || letter == '"';
}

/// What a list, a tuple, a set or an array holds, as Python prints it. A name may be in round
/// brackets too, so those must hold quoted names or numbers.
std::optional<std::string_view> python_items(std::string_view cell) {
  if (cell == "set()") return "";
  if (cell.size() < 2) return std::nullopt;
  const std::string ends{cell.front(), cell.back()};
  const std::string_view items = trimmed(cell.substr(1, cell.size() - 2));
  const bool are_literals =
      items.find_first_not_of("0123456789., ") == std::string_view::npos || is_quote(items.front());
  const bool is_python = ends == "[]" || ((ends == "()" || ends == "{}") && are_literals);
  return is_python ? std::optional(items) : std::nullopt;
}

/// NumPy puts no commas between its items.
std::vector<std::string> names_in_python(std::string_view rest) {
  const bool are_numbers = rest.find_first_not_of("0123456789., ") == std::string_view::npos;
  std::vector<std::string> names;
  while (!(rest = trimmed(rest, ", ")).empty()) {
    const bool is_quoted = is_quote(rest.front());
    const std::size_t end = std::min(
        is_quoted ? rest.find(rest.front(), 1) : rest.find_first_of(are_numbers ? ", " : ","),
        rest.size());
    const std::string_view name =
        trimmed(is_quoted ? rest.substr(1, end - 1) : rest.substr(0, end));
    if (!name.empty()) names.emplace_back(name);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return names;
}

}  // namespace

std::optional<char> list_mark(const std::set<std::string>& cells) {
  const auto is_python = [](const std::string& cell) { return python_items(cell).has_value(); };
  if (!cells.empty() && std::ranges::all_of(cells, is_python)) return ',';
  for (const char mark : {'|', ';', ','}) {
    const auto has_mark = [&](const std::string& cell) {
      return cell.find(mark) != std::string::npos;
    };
    if (std::ranges::any_of(cells, has_mark)) return mark;
  }
  return std::nullopt;
}

std::vector<std::string> names_in_cell(const std::string& cell, char separator) {
  if (const auto items = python_items(cell)) return names_in_python(*items);
  std::vector<std::string> names;
  for (std::string_view rest = cell; !rest.empty();) {
    const std::size_t end = std::min(rest.find(separator), rest.size());
    const std::string_view name = trimmed(rest.substr(0, end));
    if (!name.empty()) names.emplace_back(name);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return names;
}

ListSigns::ListSigns(const std::set<std::string>& cells, char separator) {
  std::set<std::string> alone;
  std::set<std::string> listed;
  std::set<std::size_t> sizes;
  for (const std::string& cell : cells) {
    const std::vector<std::string> names = names_in_cell(cell, separator);
    if (names.size() > 1 && (sizes.empty() || names.size() > *sizes.rbegin())) longest = cell;
    sizes.insert(names.size());
    for (const std::string& name : names) {
      (names.size() > 1 ? listed : alone).insert(name);
      are_numbers = are_numbers && whole_number(name).has_value();
    }
  }
  const std::size_t sum = alone.size() + listed.size();
  listed.merge(alone);
  recurs = listed.size() < sum;
  combines = cells.size() > listed.size();
  lengths = sizes.size();
  are_flags =
      lengths == 1 && !longest.empty() && std::ranges::all_of(listed, [](const std::string& name) {
        return parse_number(name) == 0 || parse_number(name) == 1;
      });
}

}  // namespace lockstep::data
