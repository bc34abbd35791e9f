#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/base/shape.hpp"

// How quantities are put to the user.

namespace lockstep {

/// `original` with its control characters, but for newlines, spelt out, and its secrets hidden.
std::string printable(std::string_view original);

/// "1 rank", "2 ranks".
std::string counted(Index count, std::string_view noun);

/// "4:05", or "26:04:05".
std::string clock_time(double seconds);

/// "850 us", "12.3 ms", "8.30 s".
std::string duration(double seconds);
/// "512 B", "44.7 MB".
std::string data_size(double bytes);
/// "94.1 Mbit/s", "12.0 Gbit/s".
std::string bit_rate(double bytes_per_second);

/// As the key `precision` spells it.
std::string_view precision_name(DType dtype);

/// The bytes in "8GiB", "1.5 GB" or, as Slurm writes GiB, "8G". Nothing if it is not such a size.
std::optional<std::size_t> parse_size(std::string_view text);

constexpr double mebibytes(std::size_t bytes) {
  return static_cast<double>(bytes) / 0x1p20;
}

}  // namespace lockstep
