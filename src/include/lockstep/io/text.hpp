#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace lockstep::io {

inline constexpr std::size_t kMaxTextBytes = std::size_t{256} << 20U;

/// A text file as valid UTF-8 without a byte-order mark, every line ended by one \n. Lines keep
/// their numbers. Reads UTF-8, and UTF-16 that has a byte-order mark, with LF, CRLF or CR. Throws
/// BadInput for a file that is missing, is larger than `max_bytes`, or is in another encoding
/// (naming the line). A file that declares its `encoding`, as XML may, is read in that.
std::string read_text(const std::filesystem::path& file, std::size_t max_bytes = kMaxTextBytes,
                      const std::string& encoding = "UTF-8");

}  // namespace lockstep::io
