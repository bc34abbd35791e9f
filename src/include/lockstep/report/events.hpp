#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <vector>

#include "lockstep/store/history.hpp"

namespace lockstep::report {

/// Lockstep's own event files in `folder`, the oldest first.
std::vector<std::filesystem::path> event_files(const std::filesystem::path& folder);

/// A run's scalars, for TensorBoard. A job starts a file with the whole history and then empties
/// those before it, so the steps that a crash undid are gone too.
class EventLog {
 public:
  explicit EventLog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Notes the Unix times at which the steps from `first` on were taken.
  void date(Index first, std::span<const double> times);

  /// Adds the rows that are new. After a Failure, the next call starts a file afresh.
  void update(const store::History& history);

 private:
  void start_file(const store::History& history);
  void recall_times(const std::filesystem::path& file);
  /// Gives `write` the records of the new rows, in pieces.
  template <class Write>
  void encode_new_rows(const store::History& history, const Write& write);

  std::filesystem::path folder_;
  /// The event file being written; empty unless it is sound.
  std::filesystem::path file_;
  /// How many rows of /train, /eval and /sparsity `file_` holds.
  std::array<std::size_t, 3> rows_{};
  /// The Unix time of each step; 0 where it is not known.
  std::vector<double> times_;
};

}  // namespace lockstep::report
