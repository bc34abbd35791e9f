#include "lockstep/io/text.hpp"

#include <algorithm>
#include <string_view>

#include <boost/locale/utf.hpp>

#include "lockstep/base/error.hpp"

#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

namespace utf = boost::locale::utf;
using namespace std::string_view_literals;

constexpr utf::code_point kByteOrderMark = 0xFEFF;

enum class Encoding { utf8, utf16_little, utf16_big };

Encoding encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE"sv)) return Encoding::utf16_little;
  if (bytes.starts_with("\xFE\xFF"sv)) return Encoding::utf16_big;
  // Without a mark, UTF-16 shows in the zero half of an ASCII first character.
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) {
    return bytes[0] == 0 ? Encoding::utf16_big : Encoding::utf16_little;
  }
  return Encoding::utf8;
}

std::u16string code_units(std::string_view bytes, Encoding encoding) {
  const std::size_t high = encoding == Encoding::utf16_big ? 0 : 1;
  std::u16string units;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<unsigned char>(bytes[at + high]) * 256 +
                                   static_cast<unsigned char>(bytes[at + 1 - high]));
  }
  if (bytes.size() % 2 != 0) units += u'\0';  // Half a unit: refused like any other zero.
  return units;
}

template <class Unit>
std::string clean(std::basic_string_view<Unit> units, const std::filesystem::path& file) {
  std::string text;
  text.reserve(units.size() + 1);
  utf::code_point previous = 0;
  for (auto next = units.begin(); next != units.end();) {
    const utf::code_point point = utf::utf_traits<Unit>::decode(next, units.end());
    if (point == utf::illegal || point == utf::incomplete || point == 0) {
      throw BadInput("{}:{}: this is not UTF-8 or UTF-16 text; save the file as UTF-8",
                     file.string(), std::ranges::count(text, '\n') + 1);
    }
    // A mark also turns up in the middle of files that were joined with `cat`.
    const bool dropped = point == kByteOrderMark || (point == '\n' && previous == '\r');
    if (!dropped) {
      utf::utf_traits<char>::encode(point == '\r' ? '\n' : point, std::back_inserter(text));
    }
    previous = point;
  }
  if (!text.empty() && text.back() != '\n') text += '\n';
  return text;
}

}  // namespace

std::string read_text(const std::filesystem::path& file, std::size_t max_bytes) {
  const std::vector<std::byte> contents = read_whole_file(file, max_bytes);
  const std::string_view bytes = as_text(contents);
  const Encoding encoding = encoding_of(bytes);
  if (encoding == Encoding::utf8) return clean(bytes, file);
  return clean<char16_t>(code_units(bytes, encoding), file);
}

}  // namespace lockstep::io
