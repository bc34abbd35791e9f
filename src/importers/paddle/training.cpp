// The length, batch, schedule and optimiser.

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "lockstep/base/numbers.hpp"

#include "importers/paddle/translation.hpp"

namespace lockstep::importers::paddle {
namespace {

using config::ConfigTranslator;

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
Index read_batch(ConfigTranslator& translator, const ImportRequest& request) {
  const std::string path = "TrainReader.batch_size";
  const Index each = translator.integer(path, 1);
  const Index gpus = translator.integer("reference_gpus", 1);
  if (gpus < 1) translator.refuse("reference_gpus", "It must be at least 1.");
  translator.set("batch", each * gpus, path);
  if (!request.sets("batch") && !request.evaluating) {
    translator.note(fmt::format(
        "The batch is {}: batch_size {} times reference_gpus {}, on any number of ranks.{}",
        each * gpus, each, gpus,
        translator.has("reference_gpus")
            ? ""
            : " To match a run on N GPUs, add --set reference_gpus=N."));
  }
  return request.count("batch").value_or(each * gpus);
}

/// A config does not say how many GPUs its rate is for, but the model zoo does. So a rate of the
/// zoo's follows the batch, unless the user has said which run to match.
double fitted_rate(ConfigTranslator& translator, const ImportRequest& request, Tuning tuning,
                   Index batch) {
  const double written = translator.number(kRate, kDefaultRate);
  const bool chosen = request.sets("optimizer.lr") ||
                      translator.origin(kRate).starts_with("--set") ||
                      (translator.has("reference_gpus") && !request.sets("batch"));
  const bool as_published =
      written == tuning.rate && !request.sets("optimizer.kind") &&
      translator.text("OptimizerBuilder.optimizer.type", "Momentum") == "Momentum";
  if (chosen || !as_published || batch == tuning.batch) return written;
  const double rate = written * real(batch) / real(tuning.batch);
  if (!request.evaluating) {
    translator.note(fmt::format(
        "The rate is {:g}: base_lr {} was published for a batch of {}, and is scaled to {}. To "
        "choose another, add --set optimizer.lr=RATE.",
        rate, written, tuning.batch, batch));
  }
  return rate;
}

/// Gives the published schedule that has the config's rate, or else the model's main one.
Tuning set_tuning(Translation& config) {
  constexpr std::array<Index, 3> kIterations{250'000, 500'000, 70'000};
  ConfigTranslator& translator = config.translator;
  const std::vector<Tuning> all = published(config);
  const auto same = std::ranges::find(all, translator.number(kRate, kDefaultRate), &Tuning::rate);
  const Tuning tuning = same == all.end() ? all.front() : *same;
  translator.set("tuned_for.batch", tuning.batch);
  translator.set("tuned_for.lr", tuning.rate);
  if (!config.legacy) return tuning;
  const Index steps = translator.integer("max_iters", 0);
  translator.set("tuned_for.steps",
                 std::ranges::count(kIterations, steps) > 0 ? steps : kIterations[0]);
  return tuning;
}

void read_length(Translation& config) {
  ConfigTranslator& translator = config.translator;
  if (config.legacy) {
    translator.copy("max_iters", "steps");
    translator.copy("snapshot_iter", "eval_every");
    translator.copy("snapshot_iter", "checkpoint_every");
  } else {
    translator.copy("epoch", "epochs");
    translator.copy("snapshot_epoch", "eval_every_epochs");
    translator.copy("snapshot_epoch", "checkpoint_every_epochs");
  }
}

void read_piecewise(Translation& config, const Module& decay) {
  ConfigTranslator& translator = config.translator;
  std::vector<Index> milestones =
      translator.integers(decay / "milestones", config.legacy ? std::vector<Index>{60000, 80000}
                                                              : std::vector<Index>{8, 11});
  if (!std::ranges::is_sorted(milestones)) {
    for (std::size_t i = 1; i < milestones.size(); ++i) {
      milestones[i] = std::max(milestones[i], milestones[i - 1]);
    }
    translator.note(
        translator.origin(decay / "milestones") +
        ": these are out of order. As in PaddleDetection, none acts before the one ahead "
        "of it.");
  }
  // The rate after each milestone, as a share of the first. A single gamma is that of the first
  // drop, and each later drop is to a tenth.
  const std::string gamma = decay / "gamma";
  std::vector<double> shares = translator.numbers(gamma, {0.1, config.legacy ? 0.1 : 0.01});
  if (translator.has(gamma) && translator.children(gamma).empty() && !shares.empty()) {
    shares.resize(milestones.size(), 0);
    for (std::size_t i = 1; i < shares.size(); ++i) shares[i] = shares[i - 1] / 10;
  }
  if (shares.size() != milestones.size() || std::ranges::count(shares, 0.0) != 0) {
    translator.refuse(gamma, "It needs a factor above 0, or one for each milestone.");
  }
  std::vector<double> factors = shares;
  for (std::size_t i = 1; i < shares.size(); ++i) {
    constexpr double kDigits = 1e12;
    factors[i] = std::round(shares[i] / shares[i - 1] * kDigits) / kDigits;
  }
  translator.require(decay / "values", {"None"}, "Give base_lr and gamma instead.");
  translator.set("schedule.kind", "step", decay.from);
  translator.set(config.legacy ? "schedule.milestone_steps" : "schedule.milestones", milestones,
                 decay / "milestones");
  translator.set("schedule.gammas", factors, gamma);
}

void read_cosine(Translation& config, const Module& decay, double rate) {
  ConfigTranslator& translator = config.translator;
  const std::string length = config.legacy ? "max_iters" : "epoch";
  const std::string own = decay / (config.legacy ? "max_iters" : "max_epochs");
  if (translator.integer(own, -1) != translator.integer(length, 0)) {
    translator.refuse(own, fmt::format("The cosine must last as long as `{}` says.", length));
  }
  translator.require(decay / "last_plateau_epochs", {"0"});
  translator.set("schedule.kind", "cosine", decay.from);
  translator.set("schedule.final_lr", rate * translator.number(decay / "min_lr_ratio", 0),
                 decay.from);
  if (config.legacy) translator.set("schedule.delay_steps", 0, decay.from);
}

void read_warmup(ConfigTranslator& translator, const Module& warmup) {
  translator.set("schedule.warmup_factor", translator.number(warmup / "start_factor", 1.0 / 3),
                 warmup / "start_factor");
  if (translator.flag(warmup / "epochs_first", true) && translator.has(warmup / "epochs")) {
    translator.copy(warmup / "epochs", "schedule.warmup_epochs");
    translator.no_effect(warmup / "steps", "the warm-up is given twice");
  } else {
    translator.copy(warmup / "steps", "schedule.warmup_steps", "500");
    translator.no_effect(warmup / "epochs", "the warm-up is given twice");
  }
}

void read_schedule(Translation& config, double rate) {
  ConfigTranslator& translator = config.translator;
  translator.set("optimizer.lr", rate, kRate);
  translator.set("schedule.form", "successive");
  const std::string list = "LearningRate.schedulers";
  if (translator.children(list).empty())
    translator.refuse(list, "List a decay, and perhaps a warm-up.");
  bool warms = true;
  for (const std::string& item : translator.children(list)) {
    const Module step =
        config.module(item, "PiecewiseDecay", {"PiecewiseDecay", "CosineDecay", "LinearWarmup"});
    if (step.name == "LinearWarmup") {
      if (warms) read_warmup(translator, step);
      if (!warms) translator.no_effect(step.section, "use_warmup is off");
      continue;
    }
    warms = translator.flag(step / "use_warmup", true);
    if (step.name == "CosineDecay") {
      read_cosine(config, step, rate);
    } else {
      read_piecewise(config, step);
    }
  }
}

void read_optimizer(ConfigTranslator& translator) {
  const Module kind{.section = "OptimizerBuilder.optimizer"};
  const std::string type = translator.choice(
      kind / "type", "Momentum", {{"Momentum", "momentum"}, {"SGD", "plain"}, {"Adam", "adam"}});
  translator.set("optimizer.kind", type == "adam" ? "adam" : "sgd", kind / "type");
  if (type == "momentum") {
    translator.copy(kind / "momentum", "optimizer.momentum");
    translator.set("optimizer.nesterov", translator.flag(kind / "use_nesterov", false),
                   kind.section);
  } else {
    translator.no_effect(kind / "momentum", "the optimiser is not Momentum");
    translator.set("optimizer.momentum", 0, kind / "type");
  }
  if (type == "adam") {
    translator.set("optimizer.betas",
                   std::vector{translator.number(kind / "beta1", 0.9),
                               translator.number(kind / "beta2", 0.999)},
                   kind.section);
    translator.copy(kind / "epsilon", "optimizer.epsilon");
  }

  const Module decay{.section = "OptimizerBuilder.regularizer"};
  const config::Node* node = translator.document().find(decay.section);
  if (node != nullptr && !node->is_map()) {
    translator.require(decay.section, {"false", "None"});
  } else {
    translator.require(decay / "type", {"L2"});
    translator.copy(decay / "factor", "optimizer.weight_decay", "1e-4");
  }
  translator.set("optimizer.norm_decay", 0);
  translator.set("optimizer.bias_decay", 0);

  translator.copy("OptimizerBuilder.clip_grad_by_norm", "optimizer.clip_norm");
  const std::string by_value = "OptimizerBuilder.clip_grad_by_value";
  if (translator.has("OptimizerBuilder.clip_grad_by_norm")) {
    translator.no_effect(by_value, "clip_grad_by_norm comes first, as in PaddleDetection");
  } else {
    translator.copy(by_value, "optimizer.clip_value");
  }
}

void read_average(Translation& config) {
  ConfigTranslator& translator = config.translator;
  if (!translator.flag("use_ema", false)) {
    config.no_effect("", {"ema_decay", "ema_decay_type", "cycle_epoch"}, "use_ema is off");
    return;
  }
  translator.copy("ema_decay", "ema.decay", "0.9998");
  translator.set("ema.ramp",
                 translator.choice("ema_decay_type", "threshold",
                                   {{"threshold", "paddle"}, {"exponential", "exponential"}}),
                 "ema_decay_type");
  translator.require("cycle_epoch", {"-1"});
}

}  // namespace

void translate_training(Translation& config, const ImportRequest& request) {
  const Index batch = read_batch(config.translator, request);
  read_length(config);
  read_schedule(config, fitted_rate(config.translator, request, set_tuning(config), batch));
  read_optimizer(config.translator);
  read_average(config);
}

}  // namespace lockstep::importers::paddle
