#include "lockstep/base/secrets.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// Where "user:password" ends, or kNowhere. `address` starts after the "://".
std::size_t end_of_login(std::string_view address) {
  const std::string_view authority = address.substr(0, address.find_first_of("/?#"));
  if (const std::size_t at = authority.rfind('@'); at != kNowhere) return at;
  // What follows a colon and is no port begins a password, which ought to have been escaped.
  const std::size_t colon = authority.starts_with('[') ? kNowhere : authority.find(':');
  const bool port = colon + 1 < authority.size() &&
                    authority.find_first_not_of("0123456789", colon + 1) == kNowhere;
  return colon == kNowhere || port ? kNowhere : address.rfind('@');
}

std::string hidden_field(std::string_view field) {
  const std::size_t equals = field.find('=');
  // A bare token may end in the signs that pad base64.
  const bool named = equals != kNowhere && field.find_first_not_of('=', equals) != kNowhere;
  const std::string_view value = named ? field.substr(equals + 1) : field;
  for (const std::string_view harmless : {"", "0", "1", "true", "false", "True", "False"}) {
    if (value == harmless) return std::string(field);
  }
  return std::string(field.substr(0, field.size() - value.size())).append(kHiddenSecret);
}

std::string hidden_address(std::string_view address) {
  std::string result;
  if (const std::size_t at = end_of_login(address); at != kNowhere) {
    result = kHiddenSecret;
    address.remove_prefix(at);
  }
  std::size_t next = std::min(address.find_first_of("?#"), address.size());
  result += address.substr(0, next);
  while (next < address.size()) {
    const std::size_t end = std::min(address.find_first_of("&#", next + 1), address.size());
    result += address[next] + hidden_field(address.substr(next + 1, end - next - 1));
    next = end;
  }
  return result;
}

/// After the first "://", or at the user of a "user:password@host/" that has lost its scheme.
std::size_t start_of_address(std::string_view text) {
  std::size_t end = 0;
  for (std::size_t begin = 0; (end = text.find_first_of("/ \t\r\n", begin)) != kNowhere;
       begin = end + 1) {
    if (text[end] != '/') continue;
    const std::string_view part = text.substr(begin, end - begin);
    if (part.ends_with(':') && text.substr(end).starts_with("//")) return end + 2;
    const std::size_t colon = part.find(':');
    if (const std::size_t at = part.rfind('@'); at != kNowhere && colon < at) {
      return begin + (part.find_last_of("='\"([", colon) + 1);
    }
  }
  return kNowhere;
}

}  // namespace

std::string without_secrets(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; (at = start_of_address(text)) != kNowhere;) {
    result += text.substr(0, at);
    text.remove_prefix(at);
    std::string_view address = text.substr(0, text.find_first_of(" \t\r\n"));
    // The punctuation of the sentence or the list that it stands in.
    address = address.substr(0, address.find_last_not_of(".,:;)]}'\"") + 1);
    result += hidden_address(address);
    text.remove_prefix(address.size());
  }
  return result.append(text);
}

}  // namespace lockstep
