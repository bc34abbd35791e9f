#pragma once

#include <string>

#include "lockstep/io/hub.hpp"

#include "io/hub/http.hpp"

namespace lockstep::io::hub {

/// Why `response` is not what was wanted, in a few words.
std::string cause(const http::Response& response);

/// When to ask again: for the faults, as often and as soon as huggingface_hub does.
class Retries {
 public:
  explicit Retries(const HubOptions& options) : options_(&options) {}

  /// If another attempt is worth making after `response`, waits until it is due and says so.
  bool wait_after(const http::Response& response);
  /// For a transfer that got further than before.
  void start_over() { made_ = 0; }

 private:
  const HubOptions* options_;
  int made_ = 0;
};

}  // namespace lockstep::io::hub
