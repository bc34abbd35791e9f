#include "data/layouts/syntax/csv.hpp"

#include <algorithm>

#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

namespace lockstep::data {
namespace {

/// Moves the text up to the closing quote into `cell`. False if there is no such quote.
bool take_quoted(std::string_view& rest, std::string& cell) {
  while (rest.starts_with('"')) {
    const std::size_t end = rest.find('"', 1);
    if (end == std::string_view::npos) {
      rest = {};
      return false;
    }
    cell += rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
    if (rest.starts_with('"')) cell += '"';
  }
  return true;
}

}  // namespace

std::vector<CsvRow> parse_csv(std::string_view text, char separator) {
  const std::string ends{separator, '\n'};
  std::vector<CsvRow> rows;
  for (Index line = 1; !text.empty(); ++line) {
    CsvRow row{line};
    for (bool more = true; more;) {
      text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
      std::string cell;
      row.complete = take_quoted(text, cell);
      line += std::ranges::count(cell, '\n');
      const std::size_t end = std::min(text.find_first_of(ends), text.size());
      row.cells.emplace_back(trimmed(cell.append(text.substr(0, end))));
      more = end < text.size() && text[end] == separator;
      text.remove_prefix(std::min(end + 1, text.size()));
    }
    const bool empty =
        std::ranges::all_of(row.cells, [](const auto& cell) { return cell.empty(); });
    if (!empty || !row.complete) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace lockstep::data
