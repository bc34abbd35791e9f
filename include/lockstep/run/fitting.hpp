#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/model_size.hpp"
#include "lockstep/tasks/training_graph.hpp"

namespace lockstep::run {

/// A task's graphs for one rank.
struct FittedModel {
  std::unique_ptr<graph::Variables> variables;
  graph::Graph predictions;
  std::optional<tasks::TrainingGraph> step;
  ModelSize size;
};

struct ModelRequest {
  const config::Recipe* recipe = nullptr;
  const tasks::Task* task = nullptr;
  device::Device* device = nullptr;
  DType precision = DType::f32;
  /// None to evaluate only.
  std::optional<comm::Lanes> lanes;
  /// The bytes that the model may take. Asked once the libraries have taken theirs.
  std::function<std::size_t()> limit;
};

/// The graphs that fit the limit with the least recomputation; the choice changes no bit. If none
/// fits, throws BadInput with a rank count or batch that would. Allocates nothing for the model.
FittedModel fit_model(const ModelRequest& request);

}  // namespace lockstep::run
