#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/base/error.hpp"

namespace lockstep::comm {

/// What a rank tells the others once the job is known to have failed.
struct Report {
  /// The rank's own error, if it has one.
  std::optional<Error> error;
  std::string host;
  /// False for a rank that is already on its way out.
  bool can_speak = true;
  /// Whether the error is the watchdog's, and so about whichever rank it names.
  bool names_culprit = false;
};

/// How the job ends, the same on all ranks.
struct AgreedError {
  Error error;
  int speaker = 0;
  /// False if a rank did not answer or the job hung: then no rank can count on the others to
  /// finalise MPI.
  bool all_answered = true;
};

/// Decides how a job of `ranks` ends, from the reports of those that answered.
AgreedError agree_on_error(const std::map<int, Report>& reports, int ranks);

/// An Error as it is; any other exception as a failure.
Error to_error(const std::exception& exception);

std::string encode(const Error& error);
std::string encode(const Report& report);
std::string encode(const AgreedError& agreed);
Error decode_error(const std::string& text);
Report decode_report(const std::string& text);
AgreedError decode_agreed_error(const std::string& text);

}  // namespace lockstep::comm
