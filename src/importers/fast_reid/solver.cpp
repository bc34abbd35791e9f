#include <algorithm>

#include <fmt/format.h>

#include "importers/fast_reid/config.hpp"

namespace lockstep::importers::fast_reid {
namespace {

void import_optimizer(PeerConfig& peer, const Architecture& architecture) {
  const std::string kind = peer.choice("SOLVER.OPT", "Adam", {{"Adam", "adam"}, {"SGD", "sgd"}});
  peer.set("optimizer.kind", kind, "SOLVER.OPT");
  peer.copy("SOLVER.BASE_LR", "optimizer.lr", "3e-4");
  if (peer.uses(kind == "sgd", "SOLVER", {"MOMENTUM", "NESTEROV"})) {
    peer.copy("SOLVER.MOMENTUM", "optimizer.momentum", "0.9");
    peer.copy("SOLVER.NESTEROV", "optimizer.nesterov");
  }
  peer.copy("SOLVER.WEIGHT_DECAY", "optimizer.weight_decay", "5e-4");
  if (architecture.vit) {
    // Our tokens have no decay unless they are named.
    const double decay = peer.number("SOLVER.WEIGHT_DECAY", 5e-4);
    peer.set("optimizer.decays",
             std::vector{fmt::format("backbone.cls_token={}", decay),
                         fmt::format("backbone.pos_embed={}", decay)},
             "SOLVER.WEIGHT_DECAY");
  }
  peer.copy("SOLVER.WEIGHT_DECAY_BIAS", "optimizer.bias_decay", peer.by_schema("0", "5e-4"));
  if (!peer.old()) peer.copy("SOLVER.WEIGHT_DECAY_NORM", "optimizer.norm_decay", "5e-4");
  peer.copy("SOLVER.BIAS_LR_FACTOR", "optimizer.bias_lr_factor", "1");

  const std::string heads = "SOLVER.HEADS_LR_FACTOR";
  const double factor = peer.number(heads, 1);
  if (factor == 1) return;
  if (architecture.mgn) {
    peer.no_effect(heads, "as in fast-reid, it is for a module named heads, and MGN has none");
  } else {
    peer.set("optimizer.lr_factors", std::vector{fmt::format("heads.={}", factor)}, heads);
  }
}

void import_clipping(PeerConfig& peer) {
  const std::string section = "SOLVER.CLIP_GRADIENTS";
  if (!peer.enables(section, {"CLIP_TYPE", "CLIP_VALUE", "NORM_TYPE"})) return;
  const std::string kind =
      peer.choice(section + ".CLIP_TYPE", "norm", {{"norm", "norm"}, {"value", "value"}});
  peer.copy(section + ".CLIP_VALUE", "optimizer.clip_" + kind, "5");
  if (!peer.uses(kind == "norm", section, {"NORM_TYPE"})) return;
  peer.require(section + ".NORM_TYPE", {"2"});
  // fast-reid seems to clip each tensor, but its optimiser is given a few large ones.
  peer.note(
      "SOLVER.CLIP_GRADIENTS limits the norm of the whole gradient. fast-reid limits that of each "
      "group of tensors with the same rate, decay and freezing.");
}

void import_2020_delay(PeerConfig& peer) {
  const std::string path = "SOLVER.DELAY_ITERS";
  const Index delay = peer.integer(path, 100);
  if (delay < peer.integer("SOLVER.WARMUP_ITERS", 10)) {
    peer.refuse(path,
                "fast-reid would break off the warm-up there. Make it at least WARMUP_ITERS.");
  }
  peer.set("schedule.delay_steps", delay, path);
}

void import_schedule(PeerConfig& peer) {
  const std::string steps = peer.by_schema("WarmupMultiStepLR", "MultiStepLR");
  const std::string cosine = peer.by_schema("DelayedCosineAnnealingLR", "CosineAnnealingLR");
  const std::string kind =
      peer.choice("SOLVER.SCHED", steps, {{steps, "step"}, {cosine, "cosine"}});
  peer.set("schedule.kind", kind, "SOLVER.SCHED");
  peer.set("schedule.by_epoch", !peer.old());
  if (peer.uses(kind == "step", "SOLVER", {"STEPS", "GAMMA"})) {
    peer.copy("SOLVER.STEPS", peer.by_schema("schedule.milestone_steps", "schedule.milestones"),
              "[30, 55]");
    peer.copy("SOLVER.GAMMA", "schedule.gamma", "0.1");
  }
  if (peer.uses(kind == "cosine", "SOLVER", {"DELAY_ITERS", "ETA_MIN_LR"})) {
    if (peer.old()) import_2020_delay(peer);
    peer.copy("SOLVER.ETA_MIN_LR", "schedule.final_lr", peer.by_schema("3e-7", "1e-7"));
  }
  if (!peer.old()) {
    peer.set("schedule.form", "fast-reid");
    peer.copy("SOLVER.DELAY_EPOCHS", "schedule.delay_epochs", "0");
  }
  peer.copy("SOLVER.WARMUP_ITERS", "schedule.warmup_steps", peer.by_schema("10", "1000"));
  peer.copy("SOLVER.WARMUP_FACTOR", "schedule.warmup_factor", "0.1");
  const std::string method = "SOLVER.WARMUP_METHOD";
  peer.set("schedule.warmup_kind",
           peer.choice(method, "linear",
                       {{"linear", "linear"}, {"constant", "constant"}, {"exp", "exponential"}}),
           method);
}

/// SWA.ITER further steps follow the schedule's MAX_ITER.
void import_2020_length(PeerConfig& peer) {
  const Index scheduled = peer.integer("SOLVER.MAX_ITER", 40000);
  peer.set("steps", scheduled, "SOLVER.MAX_ITER");
  if (!peer.enables("SOLVER.SWA", {"ITER", "PERIOD", "LR_FACTOR", "ETA_MIN_LR", "LR_SCHED"}))
    return;
  peer.set("steps", scheduled + peer.integer("SOLVER.SWA.ITER", 0), "SOLVER.SWA.ITER");
  peer.set("schedule.end_step", scheduled, "SOLVER.MAX_ITER");
  peer.set("swa.start", scheduled, "SOLVER.MAX_ITER");
  peer.copy("SOLVER.SWA.PERIOD", "swa.period", "10");
  if (peer.uses(peer.flag("SOLVER.SWA.LR_SCHED", false), "SOLVER.SWA",
                {"LR_FACTOR", "ETA_MIN_LR"})) {
    peer.copy("SOLVER.SWA.LR_FACTOR", "swa.lr_factor", "10");
    peer.copy("SOLVER.SWA.ETA_MIN_LR", "swa.final_lr", "3.5e-6");
  }
}

void import_freezing(PeerConfig& peer, const Architecture& architecture) {
  const std::string path = peer.by_schema("MODEL.OPEN_LAYERS", "MODEL.FREEZE_LAYERS");
  std::vector<std::string> prefixes = peer.texts(path);
  std::erase(prefixes, "");
  const bool freezes = !prefixes.empty() && peer.integer("SOLVER.FREEZE_ITERS", 0) > 0;
  peer.uses(freezes, "MODEL", {"OPEN_LAYERS", "FREEZE_LAYERS"});
  if (!peer.uses(freezes, "SOLVER", {"FREEZE_ITERS"})) return;
  for (std::string& prefix : prefixes) {
    if (prefix.find('.') == std::string::npos) prefix += '.';
  }
  if (architecture.mgn && !peer.old() && std::ranges::count(prefixes, "b1.") > 0) {
    peer.note(
        "MODEL.FREEZE_LAYERS freezes MGN's branches and leaves their heads to train. fast-reid "
        "freezes these too, as their names also start with b1, b2 and b3.");
  }
  peer.set(peer.by_schema("freeze.except", "freeze.layers"), prefixes, path);
  peer.copy("SOLVER.FREEZE_ITERS", "freeze.steps");
}

}  // namespace

void import_solver(PeerConfig& peer, const Architecture& architecture) {
  peer.copy("SOLVER.IMS_PER_BATCH", "batch", "64");
  import_optimizer(peer, architecture);
  import_schedule(peer);
  import_freezing(peer, architecture);
  if (peer.old()) {
    import_2020_length(peer);
    peer.copy("SOLVER.CHECKPOINT_PERIOD", "checkpoint_every", "5000");
    peer.no_effect("SOLVER.LOG_PERIOD", "results.h5 has every step");
    return;
  }
  peer.copy("SOLVER.MAX_EPOCH", "epochs", "120");
  peer.copy("SOLVER.CHECKPOINT_PERIOD", "checkpoint_every_epochs", "20");
  const std::string amp = "SOLVER.AMP.ENABLED";
  peer.set("precision", peer.flag(amp, false) ? "auto" : "fp32", amp);
  import_clipping(peer);
}

}  // namespace lockstep::importers::fast_reid
