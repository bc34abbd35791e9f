#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::io {

/// Refuses a file over `max_bytes` before reading any of it.
inline std::vector<std::byte> read_whole_file(const std::filesystem::path& path,
                                              std::size_t max_bytes) {
  const InputFile file(path);
  if (file.size() > max_bytes) {
    throw BadInput("{}: {} bytes is over the limit of {} for such a file; is it the right one?",
                   path.string(), file.size(), max_bytes);
  }
  std::vector<std::byte> bytes(file.size());
  file.read(0, bytes);
  return bytes;
}

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace lockstep::io
