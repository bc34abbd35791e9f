#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lockstep/base/shape.hpp"

namespace lockstep::nn {

/// Reads a tensor's dotted name from the front. What does not match takes nothing.
class NameReader {
 public:
  explicit NameReader(std::string_view name) : rest_(name) {}

  /// Takes `text`, if that comes next.
  bool take(std::string_view text);
  /// Takes `stem`, a number of up to three digits and a dot.
  std::optional<Index> take_numbered(std::string_view stem);
  std::string rest() const { return std::string(rest_); }

 private:
  std::string_view rest_;
};

}  // namespace lockstep::nn
