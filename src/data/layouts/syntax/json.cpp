#include "data/layouts/syntax/json.hpp"

#include <cmath>

#include "lockstep/base/error.hpp"

#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {

std::string PythonJson::translate(std::string_view piece) {
  std::string text;
  text.reserve(piece.size() + 1);
  for (const char letter : piece) {
    if (in_string_) {
      in_string_ = std::exchange(escaped_, !escaped_ && letter == '\\') || letter != '"';
      text += letter;
      continue;
    }
    const bool is_letter = (letter >= 'a' && letter <= 'z') || letter == 'N';
    if (in_word_ ? !is_letter : letter == 'N' || letter == 'I') {
      in_word_ = !in_word_;
      text += '"';
    }
    if (std::exchange(holds_minus_, letter == '-')) text += '-';
    if (!holds_minus_) text += letter;
    in_string_ = letter == '"';
  }
  return text;
}

Json parse_json(std::string_view text, const std::string& where) {
  try {
    return Json::parse(PythonJson().translate(text));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw BadInput("{}: this is not valid JSON: {:.200}", where,
                   message.substr(message.find(' ') + 1));
  }
}

const Json& member(const Json& object, const char* key, Json::value_t type,
                   std::string_view where) {
  const auto found = object.find(key);
  if (found != object.end() && found->type() == type) return *found;
  throw BadInput("{}: \"{}\" is {}, but must be a JSON {}", where, key,
                 found == object.end() ? "missing" : fmt::format("a {}", found->type_name()),
                 Json(type).type_name());
}

std::optional<std::string> text_of(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_primitive() || found->is_null()) return std::nullopt;
  return found->is_string() ? found->get<std::string>() : found->dump();
}

std::vector<Point> points_of(const Json& object, const char* key, const std::string& where) {
  const auto refuse = [&] {
    throw BadInput("{}: \"{}\" must be a list of points, as [[10, 20], [90, 20], [90, 45]]", where,
                   key);
  };
  std::vector<double> numbers;
  const auto take = [&](const Json& item) {
    std::optional<double> number;
    if (item.is_number()) number = item.get<double>();
    if (item.is_string()) number = parse_number(item.get<std::string>());
    number ? numbers.push_back(*number) : refuse();
    if (std::abs(numbers.back()) <= kLargestCoordinate) return;
    throw BadInput("{}: {} is no place in an image; give points in pixels", where, numbers.back());
  };
  for (const Json& item : member(object, key, Json::value_t::array, where)) {
    if (item.is_array() && item.size() == 2) {
      take(item[0]);
      take(item[1]);
    } else {
      take(item);
    }
  }
  if (numbers.size() % 2 != 0) refuse();
  std::vector<Point> points;
  for (std::size_t i = 0; i < numbers.size(); i += 2)
    points.push_back({numbers[i], numbers[i + 1]});
  return points;
}

}  // namespace lockstep::data
