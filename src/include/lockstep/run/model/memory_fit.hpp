#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/run/model/model_size.hpp"
#include "lockstep/tasks/training_graph.hpp"

namespace lockstep::run {

/// How a step saves memory. Neither way changes a bit.
struct Thrift {
  /// The most lanes in a turn, if the rank takes turns.
  std::optional<Index> lanes_in_turn;
  std::optional<graph::Recomputation> recomputation;
};

/// A task's graphs for one rank.
struct FittedModel {
  std::unique_ptr<graph::Variables> variables;
  graph::Graph predictions;
  std::map<tasks::StepKind, graph::Graph> steps;
  /// The names of the loss's terms.
  std::vector<std::string> terms;
  std::optional<graph::Graph> calibration;
  /// What the largest step needed to fit.
  Thrift thrift;
  ModelSize size;
};

/// The job on one host, whose memory it has to fit in.
struct HostUse {
  int ranks = 1;
  /// Loader threads on each rank.
  int loader_threads = 1;
  /// Whether the job is only being planned: its other ranks have yet to start, and it may resume.
  bool foreseen = false;
};

struct ModelRequest {
  const config::Recipe* recipe = nullptr;
  const tasks::Task* task = nullptr;
  device::Device* device = nullptr;
  DType precision = DType::f32;
  Purpose purpose = Purpose::training;
  comm::Lanes lanes;
  /// The bytes that the model may take. Asked once the libraries have taken theirs.
  std::function<std::size_t()> limit;
  /// None if `limit` is the user's, and so holds whatever this host has.
  std::optional<HostUse> host;
};

class ModelTooLarge : public BadInput {
 public:
  using BadInput::BadInput;
};

/// The graphs that fit the limit with the least recomputation; the choice changes no bit. Of the
/// steps, only the largest is built. If none fits, throws ModelTooLarge with the ranks, lanes or
/// batch that would. Allocates nothing for the model.
FittedModel fit_model(const ModelRequest& request);

/// Adds the steps of the other sizes and of the frozen phase, in the memory of the largest.
void add_other_steps(FittedModel& model, const ModelRequest& request);

/// The one of the task's sizes at which batch norms are calibrated.
inline Index calibration_size(const tasks::Task& task) {
  return task.sizes() / 2;
}

}  // namespace lockstep::run
