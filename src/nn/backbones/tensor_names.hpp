#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "lockstep/base/shape.hpp"

namespace lockstep::nn {

/// In the names of the variables that a deformable convolution adds to an ordinary one.
inline constexpr const char* kOffsetsModule = ".conv_offset.";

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

bool name_holds(std::string_view name, std::string_view part);
/// Replaces the first `part`, and says whether there was one.
bool replace_in_name(std::string& name, std::string_view part, std::string_view with);

/// The ending of a name in a published file, and our ending for it.
using Ending = std::pair<std::string_view, std::string_view>;
/// If `name` has one of the published `endings`, cuts that off and gives ours.
std::optional<std::string> cut_ending(std::string& name, std::span<const Ending> endings);

/// Whether `name` is from Paddle's static graphs, which join modules with underscores.
bool is_static_graph_name(std::string_view name);

}  // namespace lockstep::nn
