#include "data/layouts/detection/yolo_files.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/config/settings.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/survey/names.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxDescriptionBytes = std::size_t{1} << 20U;
/// Boxes may hang over the edge, but larger numbers are pixels.
constexpr double kLargestFraction = 2;
constexpr std::size_t kBoxColumns = 5;
constexpr std::size_t kMostCommentLines = 16;

bool is_data_file(const fs::path& file) {
  return lower_case(file.extension()) == ".data";
}

/// As in Darknet, the first of a repeated key counts.
config::Settings parse_data_file(const std::string& text, const fs::path& file) {
  config::Settings settings;
  for (const auto& [number, line] : lines_of(text)) {
    if (line.starts_with('#') || line.starts_with(';')) continue;
    const std::string origin = fmt::format("{}:{}", file.string(), number);
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos) {
      throw BadInput("{}: found '{:.80}' where KEY=VALUE belongs", origin, line);
    }
    const std::string key = lower_case(std::string(trimmed(line.substr(0, equals))));
    const std::string value(trimmed(line.substr(equals + 1, line.find(" #", equals) - equals - 1)));
    if (value.empty() || std::ranges::count(settings, key, &config::Setting::key) != 0) continue;
    settings.push_back({key, {.items = {value}}, origin});
  }
  return settings;
}

std::optional<Index> class_number(std::string_view text) {
  const double number = parse_number(text).value_or(-1);
  if (number < 0 || number > kMostClasses || number != std::floor(number)) return std::nullopt;
  return static_cast<Index>(number);
}

/// `names` as a map from each class's number.
void add_numbered_name(const config::Setting& setting, std::vector<std::string>& names) {
  const std::optional<Index> label = class_number(setting.key.substr(setting.key.find('.') + 1));
  if (label >= std::ssize(names)) names.resize(label.value_or(0) + 1);
  if (!label || !names[*label].empty()) {
    throw BadInput("{}: `names` must number its classes from 0, each once", setting.origin);
  }
  names[*label] = setting.value.items.front();
}

/// Darknet's `eval` names a metric.
std::string split_of_key(const std::string& key, const fs::path& file) {
  const SplitName named = split_named(key);
  return named.is_plain() && (key != "eval" || !is_data_file(file)) ? named.split : "";
}

void take_up(const config::Setting& setting, const fs::path& file, YoloDescription& description) {
  const auto& [key, value, origin] = setting;
  if (const std::string split = split_of_key(key, file); !split.empty()) {
    for (const std::string& path : value.items) description.splits[split].push_back({path, origin});
  } else if (key == "names" && value.list) {
    description.names = value.items;
  } else if (key == "names") {
    description.names_file = {value.items.front(), origin};
  } else if (key.starts_with("names.")) {
    add_numbered_name(setting, description.names);
  } else if (key == "classes" || key == "nc") {
    description.classes = class_number(value.items.front()).value_or(0);
    if (description.classes == 0) {
      throw BadInput("{}: {} is '{:.40}'; it must be from 1 to {}", origin, key,
                     value.items.front(), kMostClasses);
    }
  } else if (key == "path") {
    description.base = value.items.front();
  } else if (key == "kpt_shape") {
    description.keypoints = true;
  } else {
    description.unused_keys.push_back(key);
  }
}

std::vector<std::string> words_of(const std::string& line) {
  std::vector<std::string> words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// Between spaces, a comma is a decimal mark; without them it parts the columns.
std::vector<std::string> columns_of(std::string line) {
  std::ranges::replace(line, ';', ' ');
  std::vector<std::string> words = words_of(line);
  if (words.size() >= kBoxColumns && !words.front().ends_with(',')) return words;
  std::ranges::replace(line, ',', ' ');
  return words_of(line);
}

Box around_polygon(std::span<const double> coordinates) {
  Point low{coordinates[0], coordinates[1]};
  Point high = low;
  for (std::size_t i = 0; i < coordinates.size(); i += 2) {
    low = {std::min(low.x, coordinates[i]), std::min(low.y, coordinates[i + 1])};
    high = {std::max(high.x, coordinates[i]), std::max(high.y, coordinates[i + 1])};
  }
  return {low.x, low.y, high.x - low.x, high.y - low.y};
}

/// The class, and then the fractions that count. `where` opens a message.
std::vector<double> numbers_of(const std::string& row, const YoloRules& rules,
                               const std::string& where) {
  std::vector<std::string> columns = columns_of(row);
  // A score may follow a box or a polygon.
  if (columns.size() > kBoxColumns && (rules.keypoints || columns.size() % 2 == 0)) {
    columns.resize(rules.keypoints ? kBoxColumns : columns.size() - 1);
  }
  std::vector<double> numbers;
  for (const std::string& column : columns) {
    if (const auto number = parse_number(column)) numbers.push_back(*number);
  }
  if (numbers.size() < std::max(columns.size(), kBoxColumns)) {
    throw BadInput(
        "{}: found '{:.80}' where five numbers belong: class, centre x and y, width, height", where,
        row);
  }
  const Index limit = rules.classes > 0 ? rules.classes : static_cast<Index>(kMostClasses);
  if (class_number(columns.front()).value_or(limit) >= limit) {
    throw BadInput(
        "{}: the class is {:.40}, but classes go from 0 to {}. Mend the row, or the names", where,
        columns.front(), limit - 1);
  }
  if (std::any_of(numbers.begin() + 1, numbers.end(),
                  [](double number) { return std::abs(number) > kLargestFraction; })) {
    throw BadInput("{}: '{:.80}' seems to be in pixels. Divide by the image's width and height",
                   where, row);
  }
  return numbers;
}

}  // namespace

bool starts_with_yolo_row(std::string_view text, bool may_be_pixels) {
  for (const Line& line : first_lines(text, kMostCommentLines)) {
    if (line.text.starts_with('#')) continue;
    const std::vector<std::string> columns = columns_of(line.text);
    const auto fits = [&](const std::string& column) {
      const std::optional<double> number = parse_number(column);
      return number && ((may_be_pixels && columns.size() <= kBoxColumns + 1) ||
                        std::abs(*number) <= kLargestFraction);
    };
    return columns.size() >= kBoxColumns && class_number(columns.front()) &&
           std::all_of(columns.begin() + 1, columns.end(), fits);
  }
  return false;
}

bool are_pose_rows(std::string_view text) {
  constexpr std::size_t kPointColumns = 3;
  std::set<std::size_t> lengths;
  for (const Line& line : lines_of(text)) {
    const std::vector<std::string> columns = columns_of(line.text);
    if (line.text.starts_with('#') || columns.size() <= kBoxColumns) continue;
    lengths.insert(columns.size());
    for (std::size_t i = kBoxColumns + kPointColumns - 1; i < columns.size(); i += kPointColumns) {
      if (class_number(columns[i]).value_or(3) > 2) return false;
    }
  }
  return lengths.size() == 1 && (*lengths.begin() - kBoxColumns) % kPointColumns == 0;
}

bool is_yolo_description(const fs::path& file) {
  const std::string extension = lower_case(file.extension());
  if (!is_data_file(file) && extension != ".yaml" && extension != ".yml") return false;
  std::set<std::string> keys;
  std::string start = head_and_tail(file);
  // A mapping in braces may have all its keys on one line.
  std::ranges::replace_if(start, [](char letter) { return letter == ',' || letter == '{'; }, '\n');
  for (const Line& line : lines_of(start)) {
    std::string key = lower_case(line.text.substr(0, line.text.find_first_of("=:")));
    // Quotes go, and byte-order marks.
    std::erase_if(key, [](char letter) { return letter != '#' && (letter < 'a' || letter > 'z'); });
    keys.insert(key);
  }
  return (keys.contains("names") || keys.contains("classes") || keys.contains("nc")) &&
         std::ranges::any_of(keys, [&](const std::string& key) {
           const std::string split = key.starts_with('#') ? "" : split_of_key(key, file);
           return split == "train" || split == "val";
         });
}

YoloDescription read_yolo_description(const fs::path& file) {
  const std::string text = io::read_text(file, kMaxDescriptionBytes);
  YoloDescription description;
  std::set<std::string> seen;
  for (const config::Setting& setting :
       is_data_file(file) ? parse_data_file(text, file) : config::parse_yaml(text, file.string())) {
    if (!seen.insert(setting.key).second) {
      throw BadInput("{}: {} is given again. Keep one of the two", setting.origin, setting.key);
    }
    if (!setting.value.items.empty()) take_up(setting, file, description);
  }
  const auto gap = std::ranges::find(description.names, "");
  if (gap != description.names.end()) {
    throw BadInput("{}: `names` has no name for class {}; give it one", file.string(),
                   gap - description.names.begin());
  }
  return description;
}

std::vector<Object> parse_yolo_labels(const std::string& text, const fs::path& file,
                                      const YoloRules& rules,
                                      std::map<std::string, Index>& mended) {
  std::vector<Object> objects;
  std::set<std::vector<double>> seen;
  for (const auto& [number, line] : lines_of(text)) {
    if (line.starts_with('#')) continue;
    const std::vector<double> row =
        numbers_of(line, rules, fmt::format("{}:{}", file.string(), number));
    if (!seen.insert(row).second) {
      ++mended["Repeated rows, left out"];
      continue;
    }
    const bool is_polygon = row.size() > kBoxColumns;
    if (is_polygon) ++mended["Polygons, taken as the box around them"];
    objects.push_back({.label = static_cast<std::int32_t>(row[0]),
                       .box = is_polygon
                                  ? around_polygon(std::span(row).subspan(1))
                                  : Box{row[1] - row[3] / 2, row[2] - row[4] / 2, row[3], row[4]}});
  }
  return objects;
}

}  // namespace lockstep::data
