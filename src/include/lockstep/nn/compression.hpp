#pragma once

#include <vector>

#include "lockstep/comm/lanes.hpp"
#include "lockstep/comm/transport.hpp"
#include "lockstep/graph/state.hpp"

namespace lockstep::config {
class Recipe;
struct Key;
}  // namespace lockstep::config

namespace lockstep::nn {

/// How gradients cross the link. All but `none` make the bits depend on the rank count.
struct Compression {
  enum class Kind { none, bf16, powersgd };

  Kind kind = Kind::none;
  /// The rank of PowerSGD's approximation of each matrix.
  Index rank = 0;

  bool lossy() const { return kind != Kind::none; }
};

/// `gradients.*`.
std::vector<config::Key> compression_keys();
Compression compression_of(const config::Recipe& recipe);

/// What PowerSGD has yet to send: the only state in which ranks differ. Without PowerSGD there is
/// none, and these functions do nothing.
class UnsentGradients {
 public:
  /// The arguments must outlive it.
  UnsentGradients(const graph::Variables& variables, graph::State& state, device::Device& device,
                  const comm::Lanes& lanes);

  /// Collective, between steps. Rank 0 gets each rank's, as `optimizer/powersgd/unsent/<rank>`, and
  /// the others nothing.
  NamedTensors gather(comm::Transport& transport) const;

  /// Rank r takes the sum of what ranks r, r + ranks, and so on left unsent in `saved`. On as many
  /// ranks as saved them, each thus has its own again; on any number, their total is kept, which is
  /// all that matters but for rounding.
  void restore(const NamedTensors& saved) const;

 private:
  /// Null without PowerSGD.
  std::byte* unsent_ = nullptr;
  std::byte* gradients_ = nullptr;
  /// Without the padding that depends on the rank count.
  Index size_ = 0;
  device::Device* device_;
  int ranks_;
  int rank_;
};

}  // namespace lockstep::nn
