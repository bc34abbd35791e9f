#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// Reading text files. Paths are relative to the source's root, or absolute.

namespace lockstep::data {

/// Larger numbers are no places in an image, and their products could overflow.
inline constexpr double kLargestCoordinate = 1e9;

/// Finite, and nothing but the number. The decimal mark may be a comma.
std::optional<double> parse_number(std::string_view text);

struct Line {
  /// From 1.
  Index number = 0;
  std::string text;
};

/// Up to `most` of the lines that are not blank, trimmed.
std::vector<Line> first_lines(std::string_view text, std::size_t most);
std::vector<Line> lines_of(std::string_view text);
/// The `lines_of` a file, which is added to those that the pack depends on.
std::vector<Line> read_lines(Source& source, const std::string& file);

using TextReader = std::string (*)(const std::filesystem::path&);

/// Gives `use` the index and the text of each of many small files, in order, and holds only some at
/// a time. The ranks share the reading. Collective.
void read_each(Source& source, const std::vector<std::string>& files, TextReader read,
               const std::function<void(std::size_t, const std::string&)>& use);

/// Up to 64 KiB from each end of a file, without a byte-order mark or the zero bytes of UTF-16:
/// enough to tell what kind it is. Empty if it cannot be read.
std::string head_and_tail(const std::filesystem::path& file);

}  // namespace lockstep::data
