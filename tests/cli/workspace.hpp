#pragma once

#include <map>
#include <ostream>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "lockstep/io/hdf5.hpp"

#include "cli/process.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::testing {

Words operator+(Words a, const Words& b);
/// `--set` before each.
Words set(const Words& assignments);

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// Matches an Outcome with that code, whose standard output holds all of `parts`.
::testing::Matcher<Outcome> ends_with(int code, const Words& parts = {});
inline ::testing::Matcher<Outcome> succeeds(const Words& parts = {}) {
  return ends_with(0, parts);
}
/// The same for its one message on standard error.
::testing::Matcher<Outcome> fails_with(int code, const Words& parts);

/// A folder with a small dataset `data` and a recipe `recipe.yaml`, for one task.
class Workspace : public ::testing::Test {
 protected:
  explicit Workspace(const std::string& task = "reid");

  /// The arguments that train into the folder `out`.
  static Words training(const std::string& out, int threads = 1);
  static Words evaluating(const std::string& model, const std::string& out);

  Outcome lockstep(const Words& arguments, const Launch& launch = {}) const;
  Outcome train(const std::string& out, const Words& more = {}, int ranks = 0) const;

  /// Every dataset of /model, /train and /eval, and best.h5, compared without `lockstep diff`.
  ::testing::AssertionResult identical(const std::string& a, const std::string& b) const;

  io::Hdf5Reader open(const std::string& file) const { return io::Hdf5Reader(dir_ / file); }
  template <class T>
  T result(const std::string& run, const std::string& attribute) const {
    return open(run + "/results.h5").attribute<T>("/", attribute);
  }
  Index saved_step(const std::string& run) const;
  /// A checksum of each file in a folder, by name.
  std::map<std::string, std::uint64_t> snapshot(const std::string& folder) const;

  TempDir dir_;
};

}  // namespace lockstep::testing
