#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {
namespace {

using config::integer;
using config::integers;
using config::Key;
using config::kOptional;
using config::number;
using config::text;

constexpr double kMaxSteps = 1e9;
constexpr double kMaxEpochs = 1e6;

std::vector<Key> run_keys() {
  return {
      integer("lanes", "auto",
              "Equal parts of the batch, and so the most ranks that can share it. "
              "`auto` is the largest divisor of `batch` up to 8.")
          .at_least(1)
          .one_of({"auto", "ranks"}),
      integer("steps", kOptional, "Length of training.").between(1, kMaxSteps).instead_of("epochs"),
      integer("epochs", kOptional, "Length of training in epochs, of ⌊images / batch⌋ steps each.")
          .between(1, kMaxEpochs)
          .instead_of("steps"),
      integer("checkpoint_every", "1000",
              "Steps between checkpoints; 0 for none but those before evaluations.")
          .between(0, kMaxSteps)
          .instead_of("checkpoint_every_epochs"),
      integer("checkpoint_every_epochs", kOptional, "Epochs between checkpoints.")
          .between(0, kMaxEpochs)
          .instead_of("checkpoint_every"),
      integer("eval_every", "0", "Steps between evaluations; 0 for none but the last.")
          .between(0, kMaxSteps)
          .instead_of("eval_every_epochs"),
      integer("eval_every_epochs", kOptional, "Epochs between evaluations.")
          .between(0, kMaxEpochs)
          .instead_of("eval_every"),
      number("target", kOptional,
             "Training ends at the first evaluation that scores this, in the figure that picks "
             "best.h5.")
          .between(0, 1),
      integer("patience", kOptional,
              "Training ends once this many evaluations in a row have not beaten best.h5.")
          .between(1, kMaxSteps),
      text(
          "eval.split", "val",
          "The images to evaluate on. `test` stands in for a missing `val`; `all` is for a dataset "
          "without splits.")
          .one_of({"val", "test", "train", "all"}),
      config::flag("data.keep_overlap", "false",
                   "Train also on images that are held out too. Their scores then say so."),
      integer(
          "image.bits", kOptional,
          "The bits of a 16-bit image that span black to white. Training sets it from the data.")
          .between(8, 16),
      text("precision", "auto", "The number format of activations. `auto` is the device's fastest.")
          .one_of({"auto", "fp32", "bf16", "fp16"}),
      text("model.weights", "none",
           "Weights to start from: a file, a run, a URL, a Hugging Face name, or `none`."),
      number("optimizer.lr", "0.001", "The learning rate, before the schedule.").at_least(0),
  };
}

std::vector<Key> warmup_keys() {
  return {
      integer("schedule.warmup_steps", kOptional, "Length of the warm-up.")
          .at_least(0)
          .instead_of("schedule.warmup_fraction"),
      number("schedule.warmup_fraction", kOptional,
             "Length of the warm-up as a share of all steps, rounded down.")
          .between(0, 1)
          .instead_of("schedule.warmup_epochs"),
      number("schedule.warmup_epochs", kOptional, "Length of the warm-up in epochs.")
          .between(0, kMaxEpochs)
          .instead_of("schedule.warmup_steps"),
      text("schedule.warmup_kind", "linear", "How the rate rises; `quartic` is Darknet's burn-in.")
          .one_of({"linear", "constant", "exponential", "quartic"}),
      number("schedule.warmup_factor", "0", "The share of the rate at which warm-up starts.")
          .between(0, 1),
  };
}

std::vector<Key> decay_keys() {
  return {
      text("schedule.kind", "constant", "How the rate falls.")
          .one_of({"constant", "step", "cosine", "polynomial"}),
      integers("schedule.milestones", "[]", "For `step`: the epochs after which the rate drops.")
          .between(0, kMaxEpochs)
          .instead_of("schedule.milestone_steps"),
      integers("schedule.milestone_steps", kOptional,
               "For `step`: the steps after which the rate drops.")
          .at_least(0)
          .instead_of("schedule.milestones"),
      number("schedule.gamma", "0.1", "For `step`: the factor of each drop.").above(0),
      config::numbers("schedule.gammas", kOptional, "A factor for each milestone, if they differ.")
          .above(0),
      number("schedule.final_lr", "0", "For `cosine` and `polynomial`: the rate that it ends at.")
          .at_least(0),
      number("schedule.power", "2", "For `polynomial`: its exponent.").above(0),
      integer("schedule.delay_steps", kOptional,
              "For `cosine` and `polynomial`: the steps before the rate starts to fall, if not "
              "those of the warm-up.")
          .at_least(0)
          .instead_of("schedule.delay_epochs"),
      integer("schedule.delay_epochs", kOptional, "The epochs before the rate starts to fall.")
          .between(0, kMaxEpochs)
          .instead_of("schedule.delay_steps"),
      integer("schedule.end_step", kOptional,
              "The step at which the rate stops falling, if not the last.")
          .between(1, kMaxSteps),
      config::flag("schedule.by_epoch", "false",
                   "As in fast-reid, the rate falls only between epochs, and those that end within "
                   "the warm-up are not counted."),
      text("schedule.form", "multiplied",
           "How the warm-up and the fall combine. In `successive` and `darknet`, nothing falls "
           "within the warm-up; in `fast-reid`, milestones wait for the delay too.")
          .one_of({"multiplied", "successive", "darknet", "fast-reid"}),
      integer("tuned_for.batch", kOptional,
              "The batch that the schedule was made for. With another, `train` says what rate and "
              "length would match.")
          .at_least(1),
      number("tuned_for.lr", kOptional, "The rate that suits `tuned_for.batch`.").above(0),
      integer("tuned_for.steps", kOptional, "The length that suits `tuned_for.batch`.")
          .between(1, kMaxSteps),
  };
}

std::vector<Key> averaging_keys() {
  return {
      number("ema.decay", kOptional,
             "Evaluate and save a moving average of the model, with this decay; 0 for none.")
          .at_least(0)
          .below(1)
          .instead_of("swa.start"),
      text("ema.ramp", "exponential",
           "The decay after t steps: times 1 − exp(−t/`ema.ramp_steps`), or with `paddle` at most "
           "(1 + t)/(10 + t), or with `none` unchanged.")
          .one_of({"exponential", "paddle", "none"}),
      number("ema.ramp_steps", "2000", "For `exponential`: how slowly the decay rises.").above(0),
      integer("ema.start", "1", "The step whose model starts the moving average.")
          .between(1, kMaxSteps),
      integer("ema.end", kOptional,
              "After this step training goes on from the average, which is neither evaluated nor "
              "saved before.")
          .between(1, kMaxSteps),
      integer("swa.start", kOptional,
              "From this step on, average the model uniformly, and end with that average.")
          .between(0, kMaxSteps)
          .instead_of("ema.decay"),
      integer("swa.period", "1", "Steps between the models averaged.").between(1, kMaxSteps),
      number("swa.lr_factor", kOptional,
             "Make each period a cosine, from this many times the rate at `swa.start`.")
          .above(0),
      number("swa.final_lr", "0", "The rate at which each period's cosine ends.").at_least(0),
      integer("precise_bn.batches", "0",
              "After the last step, set the running statistics to the means over this many "
              "batches.")
          .between(0, kMaxEpochs),
  };
}

}  // namespace

std::vector<Key> common_keys() {
  std::vector<Key> keys = config::shared_keys();
  keys.front().choices = tasks::task_names();
  for (const auto& more : {run_keys(), warmup_keys(), decay_keys(), averaging_keys()}) {
    keys.insert(keys.end(), more.begin(), more.end());
  }
  return keys;
}

}  // namespace lockstep::run
