#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include <fmt/format.h>

namespace lockstep::report {

/// Markup. Text gets into it only through `html`, which escapes it.
struct Html {
  std::string markup;

  bool empty() const { return markup.empty(); }
  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

/// For an element's content or a quoted attribute. Control characters are spelt out.
std::string escaped(std::string_view text);

template <class Value>
auto as_markup(const Value& value) {
  if constexpr (std::is_same_v<Value, Html>) {
    return std::string_view(value.markup);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return value;
  } else {
    return escaped(value);
  }
}

/// As fmt::format. Arguments that are neither Html nor numbers are text.
template <class... Values>
Html html(const char* pattern, const Values&... values) {
  return {fmt::format(fmt::runtime(pattern), as_markup(values)...)};
}

/// `folded`, `table` and `division` give nothing if their content is empty.
Html folded(std::string_view summary, const Html& content);
Html table(const Html& headings, const Html& rows);
Html division(std::string_view style, const Html& content);

/// A large figure under its name.
Html tile(const std::string& name, const std::string& value, const Html& below);

/// The CSS classes of the series with this number, from 0.
std::string colour_class(std::size_t number);
/// A name behind a patch of its series' colour.
Html keyed(std::size_t colour, std::string_view name);

/// Four decimals, as in the log; a dash for NaN.
std::string fraction(double value);
/// Four significant digits; a dash for NaN.
std::string figure(double value);
/// "12,500".
std::string grouped(long long count);

/// A `data:` URL of a JPEG file.
std::string image_url(std::string_view file);

}  // namespace lockstep::report
