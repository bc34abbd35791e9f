#pragma once

#include <gmock/gmock.h>

namespace lockstep::testing {

/// Matches a callable that throws an E whose message holds every one of `parts`.
template <class E, class... Parts>
auto throws_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<E>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace lockstep::testing
