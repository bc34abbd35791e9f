#include "data/layouts/syntax/name_lists.hpp"

#include <algorithm>

#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

namespace lockstep::data {
namespace {

bool is_python_list(std::string_view cell) {
  return cell.starts_with('[') && cell.ends_with(']');
}

}  // namespace

std::optional<char> list_mark(const std::set<std::string>& cells) {
  if (!cells.empty() && std::ranges::all_of(cells, is_python_list)) return ',';
  for (const char mark : {'|', ';', ','}) {
    const auto has_mark = [&](const std::string& cell) {
      return cell.find(mark) != std::string::npos;
    };
    if (std::ranges::any_of(cells, has_mark)) return mark;
  }
  return std::nullopt;
}

std::vector<std::string> names_in_cell(const std::string& cell, char separator) {
  std::string_view rest = cell;
  const bool is_python = is_python_list(rest);
  if (is_python) rest = rest.substr(1, rest.size() - 2);
  std::vector<std::string> names;
  while (!rest.empty()) {
    rest = trimmed(rest);
    // A quoted name may hold the separator.
    const bool is_quoted = is_python && (rest.starts_with('\'') || rest.starts_with('"'));
    const std::size_t end =
        std::min(rest.find(separator, is_quoted ? rest.find(rest.front(), 1) : 0), rest.size());
    const std::string_view name = trimmed(rest.substr(0, end), is_quoted ? rest.substr(0, 1) : "");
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
}

}  // namespace lockstep::data
