#include <algorithm>
#include <cctype>

#include <boost/locale/encoding_utf.hpp>
#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"

#include "fuzz/target.hpp"
#include "support/throws.hpp"

namespace lockstep::fuzz {
namespace {

using testing::throws_with;

std::vector<std::string> names(bool text_only) {
  std::vector<std::string> found;
  for (const Target& target : targets()) {
    if (target.is_text() || !text_only) found.push_back(target.name);
  }
  return found;
}

std::string name_of(const ::testing::TestParamInfo<std::string>& info) {
  return info.param;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : boost::locale::conv::utf_to_utf<char16_t>(text)) {
    bytes += static_cast<char>(big_endian ? unit / 256 : unit % 256);
    bytes += static_cast<char>(big_endian ? unit % 256 : unit / 256);
  }
  return bytes;
}

/// What was read, or why it was refused.
std::string outcome(const Stage& stage, const std::string& bytes) {
  try {
    return stage.read(bytes);
  } catch (const BadInput& error) {
    return error.what();
  }
}

class Parser : public ::testing::TestWithParam<std::string> {
 protected:
  /// With the layout left to be detected, as users leave it.
  static Target target() {
    Target copy = target_named(GetParam());
    copy.layout.clear();
    return copy;
  }

  std::vector<std::string> seeds_ = seeds_of(target());
  Stage stage_{target()};
};

TEST_P(Parser, ReadsItsSeeds) {
  ASSERT_FALSE(seeds_.empty());
  for (const std::string& seed : seeds_) {
    EXPECT_NE(stage_.read(seed), "");
    EXPECT_FALSE(target().names_paths && may_leave_folder(seed)) << "never fuzzed: " << seed;
  }
}

TEST_P(Parser, ReadsOrRefusesWhatOnceBrokeItAndWhatIsCutShort) {
  std::vector<std::string> inputs = failures_of(target());
  for (const std::string& seed : seeds_) {
    for (std::size_t tenths = 0; tenths < 10; ++tenths) {
      inputs.push_back(seed.substr(0, seed.size() * tenths / 10));
    }
  }
  for (const std::string& input : inputs) EXPECT_NO_THROW(outcome(stage_, input)) << input;
}

INSTANTIATE_TEST_SUITE_P(Every, Parser, ::testing::ValuesIn(names(false)), name_of);

class TextFormat : public Parser {};

TEST_P(TextFormat, ReadsTheSameHoweverItIsSaved) {
  for (const std::string& seed : seeds_) {
    const std::string clean = stage_.read(seed);
    const std::string windows = replaced(seed, "\n", "\r\n");
    const Files forms{{"a byte-order mark", "\uFEFF" + seed},
                      {"UTF-16", utf16("\uFEFF" + windows, false)},
                      {"big-endian UTF-16", utf16("\uFEFF" + seed, true)},
                      {"CRLF", windows},
                      {"CR", replaced(seed, "\n", "\r")},
                      {"blank lines", '\n' + replaced(seed, "\n", "\n\n")},
                      {"blanks at the ends of lines", replaced(seed, "\n", " \t\n")},
                      {"no final newline", seed.substr(0, seed.size() - 1)}};
    for (const auto& [form, bytes] : forms) EXPECT_EQ(outcome(stage_, bytes), clean) << form;
  }
}

TEST_P(TextFormat, ReadsTheSameInAnUntidyFolder) {
  Target untidy = target();
  const std::filesystem::path file = untidy.file;
  for (const std::filesystem::path& folder : {file.parent_path(), std::filesystem::path()}) {
    for (const std::string& stray : {"._" + file.filename().string(), std::string("Thumbs.db")}) {
      untidy.beside[folder / stray] = std::string("\0\5\x16\7\xFF", 5);
    }
  }
  untidy.beside.erase(untidy.file);
  std::ranges::transform(file.extension().string(), untidy.file.begin() + untidy.file.rfind('.'),
                         [](unsigned char letter) { return std::toupper(letter); });
  const Stage other(untidy, "my données, 猫");
  for (const std::string& seed : seeds_) EXPECT_EQ(outcome(other, seed), stage_.read(seed));
}

TEST_P(TextFormat, NamesTheFileInAnotherEncoding) {
  for (const std::string& seed : seeds_) {
    const std::string name = std::filesystem::path(target().file).filename();
    std::string latin = replaced(seed, "é", "\xE9");
    if (latin == seed) latin += "# caf\xE9\n";
    // In XML only a class's name must be UTF-8, and CTW1500 has none.
    if (GetParam() != "ctw1500") {
      EXPECT_THAT([&] { stage_.read(latin); }, throws_with<BadInput>(name + ":", "UTF-8"));
    }
    EXPECT_THAT([&] { stage_.read(utf16(seed, false)); },
                throws_with<BadInput>(name + ":", "UTF-16 without a byte-order mark"));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, TextFormat, ::testing::ValuesIn(names(true)), name_of);

TEST(TextFormats, TakeOtherSpellings) {
  struct Respelling {
    std::vector<std::string> targets;
    std::string from;
    std::string to;
  };
  const std::vector<Respelling> respellings{
      {{"yolo_labels", "msmt_list", "voc_list", "darknet_config"}, " ", "\t"},
      {{"yolo_labels", "msmt_list", "voc_list", "darknet_config"}, " ", "   "},
      {{"yolo_data", "darknet_config"}, " ", "\u00A0"},
      {{"paddleocr_list"}, "\t", " "},
      {{"csv", "box_table", "class_table", "icdar", "imagenet_labels"}, ",", "\t"},
      {{"csv", "box_table", "class_table", "icdar", "imagenet_labels"}, ",", ";"},
      {{"yolo_list", "voc_list", "msmt_list", "csv", "paddleocr_list"}, "/", "\\"},
      {{"pytorchocr_list"}, "images/", "images\\\\"},
      {{"yolo_labels", "recipe", "darknet_config", "fast_reid_config", "paddledet_config",
        "paddleocr_config", "pytorchocr_config"},
       "0.25",
       "2.5E-1"},
      {{"voc", "coco", "icdar", "paddleocr_list", "pytorchocr_list", "recipe", "darknet_config",
        "fast_reid_config", "paddledet_config", "paddleocr_config", "pytorchocr_config"},
       "32",
       "3.2e1"},
      {{"csv", "msmt_list"}, "7", "7.0"},
      {{"coco"}, "\"category_id\": 7", R"("category_id": "7")"}};
  for (const auto& [formats, from, to] : respellings) {
    for (const std::string& name : formats) {
      const Stage stage(target_named(name));
      const std::string seed = seeds_of(target_named(name)).front();
      ASSERT_THAT(seed, ::testing::HasSubstr(from)) << name;
      EXPECT_EQ(outcome(stage, replaced(seed, from, to)), stage.read(seed)) << name << ": " << to;
    }
  }
}

TEST(PythonConfig, CannotExpandWithoutBound) {
  const Stage stage(target_named("pytorchocr_config"));
  std::string code = "config.model = {}\na = 'x'\n";
  for (int doubling = 0; doubling < 19; ++doubling) code += "a = f'{a}{a}'\n";
  code += "b = [" + replaced(std::string(100, 'a'), "a", "a,") + "]\n";
  EXPECT_THAT([&] { stage.read(code); }, throws_with<BadInput>("a.py:22:", "at most 16 MiB"));
  EXPECT_THAT([&] { stage.read(std::string(10'001, '\n')); },
              throws_with<BadInput>("at most 10000 lines"));
}

}  // namespace
}  // namespace lockstep::fuzz
