#include "lockstep/config/values.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::config {
namespace {

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

/// The whole of `text` as a T, allowing for YAML's plus sign and underscores between digits.
template <class T>
std::optional<T> read_whole(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string digits;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool spacer = text[i] == '_' && i > 0 && i + 1 < text.size() && is_digit(text[i - 1]) &&
                        is_digit(text[i + 1]);
    if (!spacer) digits += text[i];
  }
  T value{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

bool in_bounds(const Key& key, double value) {
  return (key.low_open ? value > key.low : value >= key.low) &&
         (key.high_open ? value < key.high : value <= key.high);
}

/// YAML 1.1 readers take an exponent for a number only after a decimal point.
std::string spell_number(double value) {
  std::string text = fmt::format("{}", value == 0 ? 0.0 : value);
  const auto exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

std::optional<std::string> spell(const Key& key, const std::string& item) {
  for (const std::string& choice : key.choices) {
    if (lower_case(choice) == lower_case(item)) return choice;
  }
  switch (key.type) {
    case Type::integer: {
      const auto value = to_integer(item);
      if (!value || !in_bounds(key, static_cast<double>(*value))) return std::nullopt;
      return std::to_string(*value);
    }
    case Type::number: {
      const auto value = to_number(item);
      if (!value || !in_bounds(key, *value)) return std::nullopt;
      return spell_number(*value);
    }
    case Type::flag:
      return to_flag(item);
    case Type::text:
      break;
  }
  if (!key.choices.empty()) return std::nullopt;
  return item;
}

std::string hint(const Key& key, const Value& value) {
  if (value.list || value.is_null()) return "";
  const std::string& item = value.items.front();
  if (key.list) return " Write a list as [a, b].";
  if (const std::string choice = nearest(item, key.choices); !choice.empty()) {
    return fmt::format(" Did you mean {}?", choice);
  }
  const bool numeric = key.type == Type::integer || key.type == Type::number;
  if (numeric && item.find(',') != std::string::npos) {
    return " Write numbers with a decimal point and no commas.";
  }
  return "";
}

[[noreturn]] void refuse(const Key& key, const Setting& setting) {
  const Value& value = setting.value;
  const std::string items = join(value.items, ", ");
  std::string found = value.list ? "[" + items + "]" : "'" + items + "'";
  if (value.is_null()) found = "empty";
  throw BadInput("{}: {} is {}, but must be {}.{}", setting.origin, key.name, found,
                 expectation(key), hint(key, value));
}

std::string quoted_if_needed(const std::string& text) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  const bool opens_as_word =
      !text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/');
  if (opens_as_word && std::ranges::all_of(text, plain) && lower_case(text) != "null" &&
      !to_flag(text)) {
    return text;
  }
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    if (std::iscntrl(static_cast<unsigned char>(letter)) != 0) {
      quoted += fmt::format("\\x{:02x}", static_cast<int>(letter));
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

}  // namespace

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string joined;
  for (const std::string& item : items) {
    if (&item != items.data()) joined += separator;
    joined += item;
  }
  return joined;
}

std::optional<std::string> to_flag(const std::string& text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return "true";
  if (word == "false" || word == "no" || word == "off") return "false";
  return std::nullopt;
}

std::optional<double> to_number(std::string_view text) {
  const auto value = read_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<Index> to_integer(std::string_view text) {
  if (const auto exact = read_whole<Index>(text)) return exact;
  constexpr double kLargestExact = 0x1p53;
  const auto value = to_number(text);
  if (!value || *value != std::trunc(*value) || std::abs(*value) >= kLargestExact) {
    return std::nullopt;
  }
  return static_cast<Index>(*value);
}

Value checked(const Key& key, const Setting& setting) {
  const Value& given = setting.value;
  if (given.is_null() && key.fallback == kOptional) return {};
  if (given.is_null() || (given.list && !key.list)) refuse(key, setting);
  if (key.length > 0 && given.items.size() != key.length) refuse(key, setting);

  Value value{.list = key.list};
  for (const std::string& item : given.items) {
    const auto spelt = spell(key, item);
    if (!spelt) refuse(key, setting);
    value.items.push_back(*spelt);
  }
  return value;
}

std::string to_yaml(const Key& key, const Value& value) {
  if (value.is_null()) return "null";
  std::vector<std::string> items = value.items;
  if (key.type == Type::text) std::ranges::transform(items, items.begin(), quoted_if_needed);
  return value.list ? "[" + join(items, ", ") + "]" : items.front();
}

}  // namespace lockstep::config
