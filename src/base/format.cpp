#include "lockstep/base/format.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "lockstep/base/secrets.hpp"

namespace lockstep {
namespace {

std::string in_units(double value, std::span<const char* const> units) {
  for (; units.size() > 1 && value >= 999.5; units = units.subspan(1)) value /= 1000;
  const int decimals = static_cast<int>(value < 99.95) + static_cast<int>(value < 9.995);
  return fmt::format("{:.{}f} {}", value, decimals, units.front());
}

}  // namespace

std::string printable(std::string_view original) {
  const std::string text = without_secrets(original);
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool c1_control = byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (c1_control) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else if ((byte < ' ' && byte != '\n') || byte == 0x7F) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string counted(Index count, std::string_view noun) {
  const char* const plural = noun.ends_with("ss") ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::string clock_time(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string duration(double seconds) {
  return seconds == 0 ? "0" : in_units(seconds * 1e6, std::array{"us", "ms", "s"});
}

std::string data_size(double bytes) {
  return bytes < 999.5 ? fmt::format("{:.0f} B", bytes)
                       : in_units(bytes / 1e3, std::array{"kB", "MB", "GB"});
}

std::string bit_rate(double bytes_per_second) {
  return in_units(8 * bytes_per_second / 1e3, std::array{"kbit/s", "Mbit/s", "Gbit/s"});
}

std::optional<std::size_t> parse_size(std::string_view text) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit;
  for (const unsigned char letter : text.substr(rest - text.data())) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (error != std::errc() || unit.empty()) return std::nullopt;
  const std::size_t power = std::string_view("bkmgt").find(unit[0]);
  const std::string suffix = unit.substr(1);
  const bool known = suffix.empty() || (power > 0 && (suffix == "b" || suffix == "ib"));
  if (power == std::string_view::npos || !known) return std::nullopt;
  const double bytes = number * std::pow(suffix == "b" ? 1000 : 1024, power);
  return bytes >= 1 && bytes < 0x1p62 ? std::optional<std::size_t>(bytes) : std::nullopt;
}

std::string_view precision_name(DType dtype) {
  if (dtype == DType::f32) return "fp32";
  return dtype == DType::f16 ? "fp16" : to_string(dtype);
}

}  // namespace lockstep
