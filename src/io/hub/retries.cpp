#include "io/hub/retries.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

#include <fmt/format.h>

namespace lockstep::io::hub {
namespace {

using namespace std::chrono_literals;

/// A server that asks for more than this has refused.
constexpr std::chrono::seconds kLongestPause = 10min;

bool may_pass(const http::Response& response) {
  constexpr std::array kBusy{408, 429, 500, 502, 503, 504};
  return response.interrupted || std::ranges::count(kBusy, response.status) > 0;
}

/// 0 if the server names no time. The hub's own header is like `"api";r=0;t=55`.
std::chrono::seconds pause_asked_for(const http::Response& response) {
  constexpr std::string_view kUsedUp = ";r=0;t=";
  const std::string limit = response.header("ratelimit");
  const std::size_t at = limit.find(kUsedUp);
  const std::string seconds =
      at == std::string::npos ? response.header("retry-after") : limit.substr(at + kUsedUp.size());
  return std::chrono::seconds(std::max(0L, std::strtol(seconds.c_str(), nullptr, 10)));
}

}  // namespace

std::string cause(const http::Response& response) {
  return response.problem.empty() ? fmt::format("HTTP {}", response.status) : response.problem;
}

bool Retries::wait_after(const http::Response& response) {
  const std::chrono::seconds asked = pause_asked_for(response);
  if (!may_pass(response) || made_ == options_->retries || asked > kLongestPause) return false;
  // What the server names may have been rounded down.
  const auto pause =
      asked > 0s ? asked + options_->first_pause : options_->first_pause * std::min(1 << made_, 8);
  std::string sentence = fmt::format(
      "The download failed ({}). Trying again in {} s: retry {} of {}.", cause(response),
      std::chrono::ceil<std::chrono::seconds>(pause).count(), ++made_, options_->retries);
  for (auto left = pause; left > 0ms; left -= 100ms) {
    if (options_->pausing) options_->pausing(std::exchange(sentence, {}));
    std::this_thread::sleep_for(std::min(left, 100ms));
  }
  return true;
}

}  // namespace lockstep::io::hub
