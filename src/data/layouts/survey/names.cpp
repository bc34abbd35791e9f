#include "data/layouts/survey/names.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <set>

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/unistr.h>
#include <unicode/ustring.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {
namespace {

constexpr int kRankWithNumber = 50;
constexpr int kRankWithWords = 100;

struct SplitWord {
  std::string_view word;
  std::string_view split;
};

/// In order of preference.
constexpr std::array<SplitWord, 14> kSplitWords{{{"train", "train"},
                                                 {"training", "train"},
                                                 {"val", "val"},
                                                 {"valid", "val"},
                                                 {"validation", "val"},
                                                 {"validate", "val"},
                                                 {"eval", "val"},
                                                 {"evaluation", "val"},
                                                 {"minival", "val"},
                                                 {"test", "test"},
                                                 {"testing", "test"},
                                                 {"holdout", "test"},
                                                 {"heldout", "test"},
                                                 {"trainval", "train"}}};

/// The index in kSplitWords, or -1. Some words are often joined on without a gap.
int split_word_in(std::string_view word) {
  for (const std::string_view ending : {"set", "data", "images", "imgs", "list", "labels"}) {
    if (word.ends_with(ending)) word.remove_suffix(ending.size());
  }
  const auto* const found = std::ranges::find(kSplitWords, word, &SplitWord::word);
  return found == kSplitWords.end() ? -1 : static_cast<int>(found - kSplitWords.begin());
}

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_capital(char letter) {
  return letter >= 'A' && letter <= 'Z';
}

/// Any letter beyond ASCII counts as one.
bool is_small(char letter) {
  return (letter >= 'a' && letter <= 'z') || static_cast<signed char>(letter) < 0;
}

bool is_ascii(std::string_view text) {
  return std::ranges::none_of(text, [](char byte) { return static_cast<signed char>(byte) < 0; });
}

bool is_utf8(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<std::int32_t>(text.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const bool coded =
        text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(&text[i + 1], &text[i + 2] + 1, byte, 16).ptr == &text[i + 2] + 1;
    decoded += coded ? static_cast<char>(byte) : text[i];
    i += coded ? 2 : 0;
  }
  return decoded;
}

/// Whether `name` has one of `words`, and besides them only numbers, splits and filling.
bool is_made_of(std::string_view name, std::initializer_list<std::string_view> words) {
  constexpr std::array<std::string_view, 11> kFilling{
      "image", "images", "img", "imgs", "class", "object", "map", "maps", "png", "truth", "ground"};
  return has_word(name, words) && std::ranges::all_of(words_in(name), [&](const std::string& word) {
           return std::ranges::count(words, word) + std::ranges::count(kFilling, word) > 0 ||
                  is_digit(word.front()) || split_word_in(word) >= 0;
         });
}

}  // namespace

std::string tidy_path(std::string_view text) {
  std::string path = std::filesystem::path(portable_path(text)).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path == "." ? "" : path;
}

std::string joined(std::string_view folder, std::string_view name) {
  if (folder.empty() || name.starts_with('/')) return std::string(name);
  std::string path(folder);
  if (!name.empty() && !folder.ends_with('/')) path += '/';
  return path.append(name);
}

std::string folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string name_of(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string stem_of(std::string_view path) {
  const std::string name = name_of(path);
  return name.substr(0, name.rfind('.'));
}

std::string extension_of(std::string_view path) {
  return lower_case(name_of(path).substr(stem_of(path).size()));
}

std::vector<std::string> parts_of(std::string_view path) {
  std::vector<std::string> parts;
  for (std::size_t begin = 0, end = 0; begin < path.size(); begin = end + 1) {
    end = std::min(path.find('/', begin), path.size());
    if (end > begin) parts.emplace_back(path.substr(begin, end - begin));
  }
  return parts;
}

bool lies_in(std::string_view path, std::string_view folder) {
  return folder.empty() ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

std::string common_folder(std::string_view first, std::string_view second) {
  std::string folder(first);
  while (!lies_in(second, folder)) folder = folder == "/" ? "" : folder_of(folder);
  return folder;
}

std::string decomposed(const std::string& name) {
  UErrorCode status = U_ZERO_ERROR;
  std::string split;
  icu::StringByteSink<std::string> sink(&split);
  const icu::Normalizer2* form = icu::Normalizer2::getNFDInstance(status);
  if (form != nullptr) form->normalizeUTF8(0, name, sink, nullptr, status);
  if (U_FAILURE(status) != 0) throw Failure("ICU cannot compare names: {}", u_errorName(status));
  return split;
}

std::string name_key(std::string_view name) {
  const std::string decoded = percent_decoded(name);
  if (is_ascii(decoded) || !is_utf8(decoded)) return lower_case(decoded);
  std::string folded;
  return decomposed(icu::UnicodeString::fromUTF8(decoded).foldCase().toUTF8String(folded));
}

std::string image_key(std::string_view path) {
  return name_key(io::has_image_extension(path) ? stem_of(path) : name_of(path));
}

std::string spelt_out(const std::string& name) {
  if (is_utf8(name)) return name;
  std::string text;
  for (const unsigned char byte : name) {
    text += byte < 128 ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
  }
  return text;
}

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const char before = i == 0 ? ' ' : name[i - 1];
    const char letter = name[i];
    const char after = i + 1 == name.size() ? ' ' : name[i + 1];
    if (!is_digit(letter) && !is_capital(letter) && !is_small(letter)) continue;
    const bool goes_on = (is_digit(letter) && is_digit(before)) ||
                         (is_small(letter) && (is_small(before) || is_capital(before))) ||
                         (is_capital(letter) && is_capital(before) && !is_small(after));
    if (!goes_on) words.emplace_back();
    words.back() += letter;
  }
  for (std::string& word : words) word = lower_case(word);
  return words;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words_in(name), [&](const std::string& word) { return std::ranges::count(words, word) > 0; });
}

bool SplitName::is_plain() const {
  return !split.empty() && rank < kRankWithWords;
}

SplitName split_named(std::string_view name) {
  // Elsewhere the word means too many things.
  if (lower_case(std::string(name)) == "dev") return {"val", static_cast<int>(kSplitWords.size())};
  std::set<std::string_view> splits;
  int rank = 0;
  int base = 0;
  std::vector<std::string> words = words_in(name);
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i] != "out" || split_word_in(words[i - 1] + words[i]) < 0) continue;
    words[i - 1] += words[i];
    words.erase(words.begin() + static_cast<std::ptrdiff_t>(i));
  }
  for (const std::string& word : words) {
    const int found = split_word_in(word);
    if (found >= 0) {
      splits.insert(kSplitWords[found].split);
      rank = std::max(rank, found);
    } else {
      base = std::max(base, is_digit(word.front()) ? kRankWithNumber : kRankWithWords);
    }
  }
  if (splits == std::set<std::string_view>{"train", "val"}) {
    return {"train", base + split_word_in("trainval")};
  }
  if (splits.size() != 1) return {};
  return {std::string(*splits.begin()), base + rank};
}

const std::vector<std::string>& usual_image_folders() {
  static const std::vector<std::string> names{"jpegimages", "images", "imgs", "img", "image"};
  return names;
}

int image_folder_rank(std::string_view name) {
  const std::vector<std::string>& usual = usual_image_folders();
  const auto found = std::ranges::find(usual, lower_case(std::string(name)));
  return found == usual.end() ? kUnusualFolder : static_cast<int>(found - usual.begin());
}

bool names_masks(std::string_view name) {
  return is_made_of(
      name, {"mask",        "masks",         "segmentation",  "segmentations",  "annotation",
             "annotations", "annotated",     "label",         "labels",         "gt",
             "groundtruth", "visualization", "visualisation", "visualizations", "vis",
             "viz",         "overlay",       "overlays",      "depth",          "trimaps",
             "thumbnails",  "thumbs",        "preview",       "previews",       "crop",
             "crops"});
}

bool names_manual(std::string_view name) {
  return is_made_of(name, {"doc", "docs", "documentation", "assets", "figures", "readme"});
}

bool names_aside(std::string_view name) {
  return names_manual(name) || is_made_of(name, {"media", "screenshots", "demo", "runs"}) ||
         has_word(name, {"pred", "predict", "prediction", "predictions", "inference", "unlabeled",
                         "unlabelled"});
}

}  // namespace lockstep::data
