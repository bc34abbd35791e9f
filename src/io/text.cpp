#include "lockstep/io/text.hpp"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include <iconv.h>

#include "lockstep/base/error.hpp"

#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

constexpr std::string_view kByteOrderMark = "\uFEFF";

/// As UTF-8. What is not valid in `encoding` ends the text with a zero byte.
std::string converted(std::span<std::byte> bytes, const std::string& encoding,
                      const std::filesystem::path& file) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw BadInput("{}: the encoding {:.40} is not known here; save the file as UTF-8",
                   file.string(), encoding);
  }
  // Two bytes of UTF-16 become three at most, and so does one byte of another encoding.
  std::string text(bytes.size() * 3 / (encoding.starts_with("UTF") ? 2 : 1), '\0');
  auto* from = reinterpret_cast<char*>(bytes.data());
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  if (unread > 0) iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  if (unread > 0) text += '\0';
  return text;
}

/// Drops byte-order marks too, which turn up in the middle of files that were joined with `cat`.
std::string with_plain_line_ends(std::string_view rest) {
  std::string text;
  text.reserve(rest.size() + 1);
  while (!rest.empty()) {
    if (rest.starts_with(kByteOrderMark)) {
      rest.remove_prefix(kByteOrderMark.size());
    } else {
      text += rest.front() == '\r' ? '\n' : rest.front();
      rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
    }
  }
  if (!text.empty() && text.back() != '\n') text += '\n';
  return text;
}

}  // namespace

std::string read_text(const std::filesystem::path& file, std::size_t max_bytes,
                      const std::string& encoding) {
  std::vector<std::byte> contents = read_whole_file(file, max_bytes);
  const std::string_view bytes = as_text(contents);
  const bool marked = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::string text = with_plain_line_ends(converted(contents, marked ? "UTF-16" : encoding, file));
  const auto fault = std::ranges::find(text, '\0');
  if (fault == text.end()) return text;
  throw BadInput("{}:{}: {}; save the file as UTF-8", file.string(),
                 std::count(text.begin(), fault, '\n') + 1,
                 !marked && bytes.find('\0') != std::string_view::npos
                     ? "this has zero bytes, like UTF-16 without a byte-order mark"
                     : fmt::format("this is not {} or UTF-16 text", encoding));
}

}  // namespace lockstep::io
