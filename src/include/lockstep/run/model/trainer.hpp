#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/comm/lanes.hpp"
#include "lockstep/comm/meter.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/run/model/model_size.hpp"
#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::run {

struct TrainerOptions {
  std::uint64_t seed = 0;
  /// The type of activations. fp16 brings a loss scale, which is part of the state.
  DType precision = DType::f32;
  Purpose purpose = Purpose::training;
  /// Loader threads for evaluation.
  int threads = 1;
  /// The bytes that the model may take on this rank's device; by default what is free.
  std::optional<std::size_t> memory_limit;
  /// Takes the place of MPI or NCCL, if given.
  comm::Transport* stand_in = nullptr;
};

struct StepResult {
  /// The same on every rank.
  float loss = 0;
  std::vector<std::pair<std::string, float>> terms;
  /// fp16 gradients overflowed, so all ranks left the weights as they were.
  bool skipped = false;
};

struct StepExtras {
  /// Is asked, once the step is under way, for the next step's batch. If it returns one, the copy
  /// to the device overlaps this step.
  std::function<const NamedTensors*()> next_batch;
  /// Is given the time of each launch.
  std::vector<graph::TimedLaunch>* timeline = nullptr;
};

struct Evaluation {
  tasks::Metrics metrics;
  tasks::Details details;
};

/// The cost of predicting one image.
struct InferenceCost {
  double flops = 0;
  /// The median on this rank's device, with the result's way back to the host.
  double seconds = 0;
};

/// A task's model on one rank's device, with its plans and optimiser. It touches no file. The
/// constructor, `step`, `calibrate` and `evaluate` are collective.
class Trainer {
 public:
  /// Weights start at their seeded initial values. The references must outlive the trainer.
  Trainer(const config::Recipe& recipe, const tasks::Task& task, comm::World& world,
          device::Device& device, const comm::Lanes& lanes, const TrainerOptions& options);
  ~Trainer();

  const ModelSize& size() const;
  const graph::Variables& variables() const;
  /// What this rank's training steps have exchanged so far.
  comm::ChannelUsage usage() const;

  /// Copies this rank's samples, as the task's training feed gives them for `step`, to the device.
  /// `step` counts from 0, and picks the plan.
  void set_batch(Index step, const NamedTensors& batch);
  /// One update on the batch last set. Waits for it to finish.
  StepResult step(double learning_rate, const StepExtras& extras = {});
  /// From now on the model is SWA's average, if there is one.
  void end_training();
  /// Sets the batch norms' running statistics to their means over `batches` of the training feed,
  /// from `first_step` on. Needs Purpose::calibration, or `precise_bn.batches`.
  void calibrate(const data::Feed& feed, Index first_step, Index batches);
  Evaluation evaluate(const tasks::ThresholdRule& rule = {});
  /// Lets `work` run the model that `evaluate` would, as a task's Predictor does.
  void with_evaluator(const std::function<void(tasks::Evaluator&)>& work);
  /// Takes about a second.
  InferenceCost inference_cost();

  /// The elements of these variables, as they are in training, end to end.
  std::vector<float> values_of(const std::vector<std::string>& names) const;

  /// Everything that training changes, by its path in a checkpoint: `model/<PyTorch's name>` in
  /// fp32 and OIHW order, and `optimizer/...`. The same on every rank, whatever their number.
  NamedTensors state();
  /// Collective. What a run needs to resume, on rank 0, and nothing on the others: `state`, and
  /// what PowerSGD has left unsent on each rank.
  NamedTensors gather_state();
  /// The inverse of `state` and `gather_state`; optimiser state that this trainer does not keep is
  /// ignored. Throws BadInput, naming the tensor, for one of the model that is missing, unknown or
  /// misshapen.
  void restore(NamedTensors state);
  /// Starts from a file's weights, as the task has mapped them. Returns what to tell the user.
  /// Throws BadInput if the weights do not fit, or if `whole` and they leave a part of the model
  /// new.
  std::string load_weights(tasks::Pretrained weights, bool whole = false);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep::run
