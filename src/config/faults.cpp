#include "lockstep/config/faults.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"

namespace lockstep::config {

void Faults::add(const std::string& message) {
  constexpr std::ptrdiff_t kMostLines = 20;
  constexpr std::string_view kMore = "\nThere may be more.";
  lines_ += (lines_.empty() ? "" : "\n") + message;
  if (std::ranges::count(lines_, '\n') + 1 < kMostLines) return;
  throw BadInput("{}{}", lines_, lines_.ends_with(kMore) ? "" : kMore);
}

void Faults::attempt(const std::function<void()>& check) {
  try {
    check();
  } catch (const BadInput& fault) {
    add(fault.what());
  }
}

void Faults::throw_if_any() const {
  if (!lines_.empty()) throw BadInput("{}", lines_);
}

}  // namespace lockstep::config
