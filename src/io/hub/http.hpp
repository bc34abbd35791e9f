#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace lockstep::io::http {

struct Response;

struct Request {
  std::string url;
  /// Sent as a bearer token, unless empty.
  std::string token;
  std::chrono::seconds stall_limit{};
  /// Takes the body of a response with status 200 or 206, piece by piece, and may throw. Without
  /// it, the request is a HEAD.
  std::function<void(std::string_view)> body;
  /// If given, gets the status and headers of a response whose `body` is about to arrive.
  std::function<void(const Response&)> before_body;
  /// Where in the file the body is to begin, if the file is still that of the ETag `version`.
  std::uint64_t offset = 0;
  std::string version;
};

struct Response {
  /// 0 if no answer came.
  long status = 0;
  /// Why the transfer did not finish; empty if it did.
  std::string problem;
  /// Whether `problem` lies with the network, and may pass.
  bool interrupted = false;
  /// By lower-case name.
  std::map<std::string, std::string> headers;
  /// Absolute; empty unless the response is a redirect.
  std::string redirect;

  /// Empty if absent.
  std::string header(const std::string& name) const;
};

/// One request, over HTTP or HTTPS. Redirects are left to the caller, who knows whom to trust.
Response send(const Request& request);

}  // namespace lockstep::io::http
