#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/tools/doctor/hosts.hpp"
#include "lockstep/tools/doctor/links.hpp"
#include "lockstep/tools/doctor/prediction.hpp"

#include "tools/doctor/networks.hpp"

namespace lockstep::tools {

struct Diagnosis {
  Hosts hosts;
  /// Wrong results, each with its place.
  std::vector<std::string> faults;
  /// The links as measured with the library that training uses.
  Links links;
  /// The shared networks, measured across the slowest of `links`.
  std::vector<Network> networks;
  std::optional<Prediction> prediction;
};

/// What is wrong and the setting to change, the gravest first. Empty if all is well.
std::vector<std::string> recommend(const Diagnosis& diagnosis);

/// Whether traffic across `link` went through `network`.
bool in_use(const Network& network, const Links& links, const Link& link);

}  // namespace lockstep::tools
