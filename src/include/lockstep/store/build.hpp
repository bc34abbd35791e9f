#pragma once

#include <string_view>

namespace lockstep::store {

struct Build {
  std::string_view version;
  /// "unknown" outside a git checkout.
  std::string_view commit;
  std::string_view compiler;
  /// A hash of the sources, compilers and flags: of what can change a result, unlike the commit.
  std::string_view identity;
};

const Build& this_build();

}  // namespace lockstep::store
