#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "lockstep/data/annotation.hpp"

// JSON as labelling tools write it. `where` opens the message of a BadInput.

namespace lockstep::data {

using Json = nlohmann::json;

/// Python writes NaN and Infinity, which JSON lacks. This puts them in quotes, piece by piece.
class PythonJson {
 public:
  std::string translate(std::string_view piece);

 private:
  bool in_string_ = false;
  bool escaped_ = false;
  bool in_word_ = false;
  /// A minus sign waits for what follows it.
  bool holds_minus_ = false;
};

Json parse_json(std::string_view text, const std::string& where);

const Json& member(const Json& object, const char* key, Json::value_t type, std::string_view where);
/// A text, which may have been saved as a number.
std::optional<std::string> text_of(const Json& object, const char* key);
/// [[x, y], ...], or [x, y, ...].
std::vector<Point> points_of(const Json& object, const char* key, const std::string& where);

}  // namespace lockstep::data
