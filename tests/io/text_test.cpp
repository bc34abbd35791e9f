#include "lockstep/io/text.hpp"

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"

#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::io {
namespace {

using namespace std::string_literals;
using testing::TempDir;
using testing::throws_with;

std::string read(const std::string& bytes) {
  const TempDir folder;
  return read_text(folder.write("list.txt", bytes));
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const char high = static_cast<char>(unit / 256);
    const char low = static_cast<char>(unit % 256);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

TEST(Text, EveryFormReadsAsTheCleanFile) {
  const std::string clean = "a: é\n\nb: 猫😀\n";
  for (const std::string& form :
       {clean, "a: é\n\nb: 猫😀"s, "a: é\r\n\r\nb: 猫😀\r\n"s, "a: é\r\rb: 猫😀\r"s,
        "a: é\r\n\nb: 猫😀\r"s, "\uFEFF" + clean, "\uFEFFa: é\n\n\uFEFFb: 猫😀\n"s,
        utf16(u"\uFEFFa: é\r\n\r\nb: 猫😀", false), utf16(u"\uFEFFa: é\r\n\r\nb: 猫😀", true)}) {
    EXPECT_EQ(read(form), clean);
  }
}

TEST(Text, AnEmptyFileHasNoLines) {
  EXPECT_EQ(read(""), "");
  EXPECT_EQ(read("\uFEFF"), "");
}

TEST(Text, OtherEncodingsAreRefusedWithTheLine) {
  for (const std::string& form :
       {"a\r\nb\r\ncaf\xE9\r\n"s, "a\nb\n\0c"s, "a\nb\n\xE7\x8C"s, "a\nb\n\xC0\xAF"s,
        utf16(u"\uFEFFa\nb\n\xD83D", false), utf16(u"\uFEFFa\nb\n", false) + "c"}) {
    EXPECT_THAT([&] { read(form); },
                throws_with<BadInput>("list.txt:3:", "save the file as UTF-8"));
  }
}

TEST(Text, Utf16WithoutItsMarkIsRefusedByName) {
  for (const bool big_endian : {false, true}) {
    for (const char16_t* text : {u"a: 1\n", u"é: 1\n", u"猫: 1\n"}) {
      EXPECT_THAT([&] { read(utf16(text, big_endian)); },
                  throws_with<BadInput>("list.txt:1:", "UTF-16 without a byte-order mark"));
    }
  }
}

TEST(Text, MissingAndOversizedFilesAreRefused) {
  const TempDir folder;
  const auto file = folder.write("list.txt", "12345");
  EXPECT_EQ(read_text(file, 5), "12345\n");
  EXPECT_THAT([&] { read_text(file, 4); }, throws_with<BadInput>("list.txt", "limit of 4"));
  EXPECT_THAT([&] { read_text(folder / "none"); }, throws_with<BadInput>("none"));
}

}  // namespace
}  // namespace lockstep::io
