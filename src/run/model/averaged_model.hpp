#pragma once

#include "lockstep/graph/plan.hpp"

#include "run/model/averaging.hpp"

namespace lockstep::run {

/// The average of a model in training. While it is shown, it is the model that is evaluated and
/// that checkpoints hold at `model/`; the weights in training are then at `optimizer/trained/`.
class AveragedModel {
 public:
  /// `variables` must have been given to nn::blend_average before `state` was made.
  AveragedModel(Averaging rule, graph::Variables& variables, graph::State& state,
                device::Device& device);

  /// `step` counts from 1.
  void after_step(Index step);
  void show_from_now() { shown_ = count_ > 0 && !rule_.end(); }

  /// Puts the average, if it is shown, in the model's place on the device; the next call undoes it.
  void swap_if_shown();

  /// From the device's paths to a checkpoint's.
  void describe(NamedTensors& state) const;
  /// Takes up what `describe` added to a checkpoint's state.
  void restore(const NamedTensors& state);
  /// From a checkpoint's paths to the device's.
  static NamedTensors for_training(NamedTensors state);

 private:
  Averaging rule_;
  /// An arena apart from the model's, so that a batch in that one stays.
  graph::Arena arena_;
  graph::Plan blend_;
  graph::Plan swap_;
  Index count_ = 0;
  bool shown_ = false;
};

}  // namespace lockstep::run
