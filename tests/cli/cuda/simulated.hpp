#pragma once

#include <cstdlib>
#include <regex>

#include "cli/workspace.hpp"

namespace lockstep::testing {

/// A workspace whose jobs run on the simulated GPU.
class Simulated : public Workspace {
 protected:
  /// Two ranks share a GPU, and more have one each. Each rank count has its own order of work.
  /// Whatever the simulator complains of fails the test.
  Outcome simulate(const Words& arguments, int ranks = 0, const Words& environment = {}) const {
    const Words order{"SIMGPU_SUMMARY=1", fmt::format("SIMGPU_SEED={}", ranks),
                      fmt::format("SIMGPU_COUNT={}", ranks > 2 ? ranks : 1),
                      "OMPI_MCA_mpi_yield_when_idle=1"};
    Outcome outcome = lockstep(arguments, {.ranks = ranks,
                                           .program = LOCKSTEP_SIMULATED_PROGRAM,
                                           .environment = order + environment});
    EXPECT_THAT(outcome.err, ::testing::Not(::testing::HasSubstr("simgpu: ")));
    return outcome;
  }

  /// A re-identification model that takes a second or so.
  static Words tiny_training(const std::string& out) {
    return training(out) + set({"model.width=4", "batch=12", "lanes=3", "steps=4", "eval_every=0"});
  }

  /// The sum over all ranks of one of the simulator's figures.
  static Index counted(const Outcome& outcome, const std::string& what) {
    const std::regex line("simgpu-count (\\d+) " + what + "\n");
    Index sum = 0;
    for (std::sregex_iterator at(outcome.err.begin(), outcome.err.end(), line), end; at != end;
         ++at) {
      sum += std::stoll((*at)[1]);
    }
    return sum;
  }

  /// The latest architecture of the build that a GPU of this capability can run, or 0.
  static int architecture_for(int capability) {
    std::istringstream all(LOCKSTEP_ARCHITECTURES);
    int latest = 0;
    for (std::string word; all >> word;) {
      const int architecture = std::stoi(word);
      if (architecture <= capability) latest = std::max(latest, architecture);
    }
    return latest;
  }
};

}  // namespace lockstep::testing
