#pragma once

#include <string>
#include <vector>

#include "lockstep/data/shards/manifest.hpp"

namespace lockstep::data {

/// As PackReport::account. `manifest` has the splits as they were packed.
std::vector<std::string> account_of(const Source& source, const Manifest& manifest);

/// "Heading: cat 3, dog 5.", for the first hundred.
std::string describe_counts(const std::string& heading, const std::vector<std::string>& names,
                            const std::vector<Index>& counts);

}  // namespace lockstep::data
