// The length, batch, schedule and optimiser.

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "lockstep/base/numbers.hpp"

#include "tasks/detect/paddle/translation.hpp"

namespace lockstep::tasks::detect::paddle {
namespace {

using config::Ledger;

constexpr const char* kRate = "LearningRate.base_lr";
constexpr double kDefaultRate = 0.01;

struct Tuning {
  Index batch = 0;
  double rate = 0;
};

/// The model zoo's schedules for this model, the main one first.
std::vector<Tuning> published(const Translation& config) {
  if (config.neck == "pan") return {{96, 0.005}, {96, 0.00333}};
  if (config.neck == "tiny") return {{256, 0.005}};
  if (config.backbone.starts_with("mobilenet")) return {{128, 0.005}};
  if (config.backbone == "resnet18_vd") return {{128, 0.004}};
  return {{192, 0.01}, {96, 0.005}, {96, 0.00333}};
}

/// Gives the batch, which the command line may have replaced.
Index read_batch(Ledger& ledger, const ImportRequest& request) {
  const std::string path = "TrainReader.batch_size";
  const Index each = ledger.integer(path, 1);
  const Index gpus = ledger.integer("reference_gpus", 1);
  if (gpus < 1) ledger.refuse("reference_gpus", "It must be at least 1.");
  ledger.set("batch", each * gpus, path);
  if (!request.sets("batch") && !request.evaluating) {
    ledger.note(fmt::format(
        "The batch is {}: batch_size {} times reference_gpus {}, on any number of ranks.{}",
        each * gpus, each, gpus,
        ledger.has("reference_gpus") ? ""
                                     : " To match a run on N GPUs, add --set reference_gpus=N."));
  }
  return request.count("batch").value_or(each * gpus);
}

/// A config does not say how many GPUs its rate is for, but the model zoo does. So a rate of the
/// zoo's follows the batch, unless the user has said which run to match.
double fitted_rate(Ledger& ledger, const ImportRequest& request, Tuning tuning, Index batch) {
  const double written = ledger.number(kRate, kDefaultRate);
  const bool chosen = request.sets("optimizer.lr") || ledger.origin(kRate).starts_with("--set") ||
                      (ledger.has("reference_gpus") && !request.sets("batch"));
  const bool as_published =
      written == tuning.rate && !request.sets("optimizer.kind") &&
      ledger.text("OptimizerBuilder.optimizer.type", "Momentum") == "Momentum";
  if (chosen || !as_published || batch == tuning.batch) return written;
  const double rate = written * real(batch) / real(tuning.batch);
  if (!request.evaluating) {
    ledger.note(fmt::format(
        "The rate is {:g}: base_lr {} was published for a batch of {}, and is scaled to {}. To "
        "choose another, add --set optimizer.lr=RATE.",
        rate, written, tuning.batch, batch));
  }
  return rate;
}

/// Gives the published schedule that has the config's rate, or else the model's main one.
Tuning set_tuning(Translation& config) {
  constexpr std::array<Index, 3> kIterations{250'000, 500'000, 70'000};
  Ledger& ledger = config.ledger;
  const std::vector<Tuning> all = published(config);
  const auto same = std::ranges::find(all, ledger.number(kRate, kDefaultRate), &Tuning::rate);
  const Tuning tuning = same == all.end() ? all.front() : *same;
  ledger.set("tuned_for.batch", tuning.batch);
  ledger.set("tuned_for.lr", tuning.rate);
  if (!config.legacy) return tuning;
  const Index steps = ledger.integer("max_iters", 0);
  ledger.set("tuned_for.steps",
             std::ranges::count(kIterations, steps) > 0 ? steps : kIterations[0]);
  return tuning;
}

void read_length(Translation& config) {
  Ledger& ledger = config.ledger;
  if (config.legacy) {
    ledger.copy("max_iters", "steps");
    ledger.copy("snapshot_iter", "eval_every");
    ledger.copy("snapshot_iter", "checkpoint_every");
  } else {
    ledger.copy("epoch", "epochs");
    ledger.copy("snapshot_epoch", "eval_every_epochs");
    ledger.copy("snapshot_epoch", "checkpoint_every_epochs");
  }
}

void read_piecewise(Translation& config, const Module& decay) {
  Ledger& ledger = config.ledger;
  std::vector<Index> milestones =
      ledger.integers(decay / "milestones",
                      config.legacy ? std::vector<Index>{60000, 80000} : std::vector<Index>{8, 11});
  if (!std::ranges::is_sorted(milestones)) {
    for (std::size_t i = 1; i < milestones.size(); ++i) {
      milestones[i] = std::max(milestones[i], milestones[i - 1]);
    }
    ledger.note(ledger.origin(decay / "milestones") +
                ": these are out of order. As in PaddleDetection, none acts before the one ahead "
                "of it.");
  }
  // The rate after each milestone, as a share of the first. A single gamma is that of the first
  // drop, and each later drop is to a tenth.
  const std::string gamma = decay / "gamma";
  std::vector<double> shares = ledger.numbers(gamma, {0.1, config.legacy ? 0.1 : 0.01});
  if (ledger.has(gamma) && ledger.children(gamma).empty() && !shares.empty()) {
    shares.resize(milestones.size(), 0);
    for (std::size_t i = 1; i < shares.size(); ++i) shares[i] = shares[i - 1] / 10;
  }
  if (shares.size() != milestones.size() || std::ranges::count(shares, 0.0) != 0) {
    ledger.refuse(gamma, "It needs a factor above 0, or one for each milestone.");
  }
  std::vector<double> factors = shares;
  for (std::size_t i = 1; i < shares.size(); ++i) {
    constexpr double kDigits = 1e12;
    factors[i] = std::round(shares[i] / shares[i - 1] * kDigits) / kDigits;
  }
  ledger.require(decay / "values", {"None"}, "Give base_lr and gamma instead.");
  ledger.set("schedule.kind", "step", decay.from);
  ledger.set(config.legacy ? "schedule.milestone_steps" : "schedule.milestones", milestones,
             decay / "milestones");
  ledger.set("schedule.gammas", factors, gamma);
}

void read_cosine(Translation& config, const Module& decay, double rate) {
  Ledger& ledger = config.ledger;
  const std::string length = config.legacy ? "max_iters" : "epoch";
  const std::string own = decay / (config.legacy ? "max_iters" : "max_epochs");
  if (ledger.integer(own, -1) != ledger.integer(length, 0)) {
    ledger.refuse(own, fmt::format("The cosine must last as long as `{}` says.", length));
  }
  ledger.require(decay / "last_plateau_epochs", {"0"});
  ledger.set("schedule.kind", "cosine", decay.from);
  ledger.set("schedule.final_lr", rate * ledger.number(decay / "min_lr_ratio", 0), decay.from);
  if (config.legacy) ledger.set("schedule.delay_steps", 0, decay.from);
}

void read_warmup(Ledger& ledger, const Module& warmup) {
  ledger.set("schedule.warmup_factor", ledger.number(warmup / "start_factor", 1.0 / 3),
             warmup / "start_factor");
  if (ledger.flag(warmup / "epochs_first", true) && ledger.has(warmup / "epochs")) {
    ledger.copy(warmup / "epochs", "schedule.warmup_epochs");
    ledger.no_effect(warmup / "steps", "the warm-up is given twice");
  } else {
    ledger.copy(warmup / "steps", "schedule.warmup_steps", "500");
    ledger.no_effect(warmup / "epochs", "the warm-up is given twice");
  }
}

void read_schedule(Translation& config, double rate) {
  Ledger& ledger = config.ledger;
  ledger.set("optimizer.lr", rate, kRate);
  ledger.set("schedule.form", "successive");
  const std::string list = "LearningRate.schedulers";
  if (ledger.children(list).empty()) ledger.refuse(list, "List a decay, and perhaps a warm-up.");
  bool warms = true;
  for (const std::string& item : ledger.children(list)) {
    const Module step =
        config.module(item, "PiecewiseDecay", {"PiecewiseDecay", "CosineDecay", "LinearWarmup"});
    if (step.name == "LinearWarmup") {
      if (warms) read_warmup(ledger, step);
      if (!warms) ledger.no_effect(step.section, "use_warmup is off");
      continue;
    }
    warms = ledger.flag(step / "use_warmup", true);
    if (step.name == "CosineDecay") {
      read_cosine(config, step, rate);
    } else {
      read_piecewise(config, step);
    }
  }
}

void read_optimizer(Ledger& ledger) {
  const Module kind{.section = "OptimizerBuilder.optimizer"};
  const std::string type = ledger.choice(
      kind / "type", "Momentum", {{"Momentum", "momentum"}, {"SGD", "plain"}, {"Adam", "adam"}});
  ledger.set("optimizer.kind", type == "adam" ? "adam" : "sgd", kind / "type");
  if (type == "momentum") {
    ledger.copy(kind / "momentum", "optimizer.momentum");
    ledger.set("optimizer.nesterov", ledger.flag(kind / "use_nesterov", false), kind.section);
  } else {
    ledger.no_effect(kind / "momentum", "the optimiser is not Momentum");
    ledger.set("optimizer.momentum", 0, kind / "type");
  }
  if (type == "adam") {
    ledger.set(
        "optimizer.betas",
        std::vector{ledger.number(kind / "beta1", 0.9), ledger.number(kind / "beta2", 0.999)},
        kind.section);
    ledger.copy(kind / "epsilon", "optimizer.epsilon");
  }

  const Module decay{.section = "OptimizerBuilder.regularizer"};
  const config::Node* node = ledger.document().find(decay.section);
  if (node != nullptr && !node->is_map()) {
    ledger.require(decay.section, {"false", "None"});
  } else {
    ledger.require(decay / "type", {"L2"});
    ledger.copy(decay / "factor", "optimizer.weight_decay", "1e-4");
  }
  ledger.set("optimizer.norm_decay", 0);
  ledger.set("optimizer.bias_decay", 0);

  ledger.copy("OptimizerBuilder.clip_grad_by_norm", "optimizer.clip_norm");
  const std::string by_value = "OptimizerBuilder.clip_grad_by_value";
  if (ledger.has("OptimizerBuilder.clip_grad_by_norm")) {
    ledger.no_effect(by_value, "clip_grad_by_norm comes first, as in PaddleDetection");
  } else {
    ledger.copy(by_value, "optimizer.clip_value");
  }
}

void read_average(Translation& config) {
  Ledger& ledger = config.ledger;
  if (!ledger.flag("use_ema", false)) {
    config.no_effect("", {"ema_decay", "ema_decay_type", "cycle_epoch"}, "use_ema is off");
    return;
  }
  ledger.copy("ema_decay", "ema.decay", "0.9998");
  ledger.set("ema.ramp",
             ledger.choice("ema_decay_type", "threshold",
                           {{"threshold", "paddle"}, {"exponential", "exponential"}}),
             "ema_decay_type");
  ledger.require("cycle_epoch", {"-1"});
}

}  // namespace

void translate_training(Translation& config, const ImportRequest& request) {
  const Index batch = read_batch(config.ledger, request);
  read_length(config);
  read_schedule(config, fitted_rate(config.ledger, request, set_tuning(config), batch));
  read_optimizer(config.ledger);
  read_average(config);
}

}  // namespace lockstep::tasks::detect::paddle
