#include "lockstep/base/strings.hpp"

#include <utility>

namespace lockstep {

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string_view trimmed(std::string_view text, std::string_view also) {
  const auto drop = [&](std::string_view blank) {
    if (text.starts_with(blank)) text.remove_prefix(blank.size());
    if (text.ends_with(blank)) text.remove_suffix(blank.size());
  };
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : {" ", "\t", "\u00A0"}) drop(blank);
    for (const char& blank : also) drop({&blank, 1});
  }
  return text;
}

}  // namespace lockstep
