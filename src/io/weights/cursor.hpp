#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "lockstep/base/error.hpp"

namespace lockstep::io::weights {

static_assert(std::endian::native == std::endian::little);

/// Messages in this folder leave the file's name to read_weights.
[[noreturn]] inline void damaged(const std::string& how) {
  throw BadInput("it is damaged: {}. Download or copy it again", how);
}

/// A name from the file, short enough for a message.
inline std::string shown(std::string_view name) {
  return '\'' + std::string(name.substr(0, 200)) + '\'';
}

/// Reads through bytes in memory, and never past their end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, std::uint64_t start = 0) : rest_(bytes) { take(start); }

  std::string_view rest() const { return rest_; }

  /// `count` items of `size` bytes.
  std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
    if (count > rest_.size() / size) damaged("it ends too early");
    const std::string_view taken = rest_.substr(0, count * size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Without its line feed.
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  template <class T>
  T read() {
    std::array<char, sizeof(T)> bytes{};
    take(bytes.size()).copy(bytes.data(), bytes.size());
    return std::bit_cast<T>(bytes);
  }

 private:
  std::string_view rest_;
};

}  // namespace lockstep::io::weights
