#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::data {

struct CsvRow {
  /// The line on which the row begins, from 1.
  Index line = 0;
  /// Without the blanks around them.
  std::vector<std::string> cells;
  /// False if the text ends inside its quotes.
  bool complete = true;
};

/// The rows that are not empty, with quotes as in RFC 4180. Lines end with \n.
std::vector<CsvRow> parse_csv(std::string_view text, char separator);

}  // namespace lockstep::data
