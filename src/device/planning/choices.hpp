#pragma once

#include <map>
#include <string>

#include "lockstep/device/convolution.hpp"

namespace lockstep::device {

/// For each problem, the place among its candidates of the one that won the search.
using Choices = std::map<ConvProblem, int>;

/// The choice where no candidate beat a call for each lane.
inline constexpr int kLaneByLane = -1;

/// A line of integers for each choice.
std::string to_text(const Choices& choices);
/// Adds the choices in `text` that `choices` lacks. Lines that cannot be read are left out, and
/// their problems searched again.
void add_from_text(const std::string& text, Choices& choices);

}  // namespace lockstep::device
