#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "importers/fast_reid/config.hpp"

namespace lockstep::importers::fast_reid {
namespace {

void import_pool(PeerConfig& peer, const Architecture& architecture) {
  const std::string path = "MODEL.HEADS.POOL_LAYER";
  if (architecture.vit) {
    // These leave the class token as it is.
    peer.require(path,
                 {"Identity", "Flatten", "GlobalAvgPool", "FastGlobalAvgPool", "GlobalMaxPool"},
                 "A ViT gives only its class token, so make it Identity.");
    return peer.set("model.pool", "backbone", path);
  }
  const Meanings in_2020{{"avgpool", "average"},
                         {"maxpool", "max"},
                         {"avgmaxpool", "average_max"},
                         {"gempool", "gem_trained"}};
  const Meanings today{
      {"GlobalAvgPool", "average"},      {"FastGlobalAvgPool", "average"},
      {"GlobalMaxPool", "max"},          {"AdaptiveAvgMaxPool", "average_max"},
      {"GeneralizedMeanPooling", "gem"}, {"GeneralizedMeanPoolingP", "gem_trained"}};
  const Meanings& pools = peer.old() ? in_2020 : today;
  peer.set("model.pool", peer.choice(path, pools.front().first, pools), path);
}

/// Returns the width of the features.
Index import_neck(PeerConfig& peer, const Architecture& architecture) {
  constexpr const char* kDerived = "the backbone and the data give these sizes";
  const std::string width = peer.by_schema("MODEL.HEADS.IN_FEAT", "MODEL.HEADS.EMBEDDING_DIM");
  Index embedding = 0;
  if (peer.old()) {
    const std::string name = "MODEL.HEADS.NAME";
    peer.set("model.neck",
             peer.choice(name, "BNneckHead", {{"BNneckHead", "true"}, {"LinearHead", "false"}}),
             name);
    peer.uses(false, "MODEL.HEADS", {"REDUCTION_DIM"});
    if (architecture.mgn) embedding = peer.integer(width, 2048);
    if (!architecture.mgn) peer.no_effect(width, kDerived);
  } else {
    peer.require("MODEL.HEADS.NAME", {"EmbeddingHead"});
    peer.copy_flag("MODEL.HEADS.WITH_BNNECK", "model.neck");
    embedding = peer.integer(width, 0);
    peer.no_effect("MODEL.BACKBONE.FEAT_DIM", kDerived);
  }
  peer.set("model.embedding", embedding, width);
  peer.no_effect("MODEL.HEADS.NUM_CLASSES", kDerived);
  peer.copy("MODEL.HEADS.NECK_FEAT", "model.metric_features", "before");
  import_norm(peer, "MODEL.HEADS", "model.neck_norm");
  return embedding > 0 ? embedding : architecture.width;
}

void import_classifier(PeerConfig& peer, Index width) {
  const Meanings in_2020{{"linear", "linear"}, {"arcface", "arc"}, {"circle", "circle"}};
  const Meanings today{{"Linear", "linear"},
                       {"CosSoftmax", "cos"},
                       {"ArcSoftmax", "arc"},
                       {"CircleSoftmax", "circle"}};
  const std::string path = "MODEL.HEADS.CLS_LAYER";
  const std::string kind = peer.choice(path, "linear", peer.old() ? in_2020 : today);
  const bool linear = kind == "linear";
  peer.set("model.classifier", kind, path);
  if (peer.uses(!linear || !peer.old(), "MODEL.HEADS", {"SCALE"})) {
    peer.copy("MODEL.HEADS.SCALE", "model.classifier_scale", peer.by_schema("128", "1"));
  }
  if (peer.uses(!linear, "MODEL.HEADS", {"MARGIN"})) {
    peer.copy("MODEL.HEADS.MARGIN", "model.classifier_margin", peer.by_schema("0.15", "0"));
  }
  // The others were uniform within ±1/√width.
  const double deviation = linear ? 0.001 : 1 / std::sqrt(3 * static_cast<double>(width));
  if (peer.old()) peer.set("model.classifier_std", deviation, path);
}

class Losses {
 public:
  Losses(PeerConfig& peer, bool mgn)
      : peer_(&peer), mgn_(mgn), names_(peer.texts(kNames, {"CrossEntropyLoss"})) {
    std::vector<std::string> known{"CrossEntropyLoss", "TripletLoss"};
    if (!mgn) known.emplace_back("FocalLoss");
    if (!mgn && !peer.old()) known.insert(known.end(), {"CircleLoss", "Cosface"});
    for (const std::string& name : names_) {
      if (std::ranges::count(known, name) > 0) continue;
      peer.refuse(kNames,
                  fmt::format("This model takes {}, and not {}.", fmt::join(known, ", "), name));
    }
  }

  void translate() {
    cross_entropy();
    triplet();
    if (!peer_->old() && std::erase(names_, "FocalLoss") > 0) {
      peer_->note(
          "FocalLoss has no effect: fast-reid now passes over it. To apply it, add --set "
          "loss.focal.weight=1.");
    }
    if (weigh("FocalLoss", "FL", "focal", {"ALPHA", "GAMMA", "SCALE"})) {
      peer_->copy("MODEL.LOSSES.FL.ALPHA", "loss.focal.alpha", "0.25");
      peer_->copy("MODEL.LOSSES.FL.GAMMA", "loss.focal.gamma", "2");
    }
    if (peer_->old()) return;
    on_pairs("CircleLoss", "CIRCLE", "circle");
    on_pairs("Cosface", "COSFACE", "cosface");
  }

 private:
  static constexpr const char* kNames = "MODEL.LOSSES.NAME";

  /// Sets the loss's weight, and says whether it is used. Our MGN takes the mean of its `terms`,
  /// as fast-reid's does today; in 2020 it took their sum.
  bool weigh(const std::string& name, const std::string& section, const std::string& ours,
             std::initializer_list<const char*> keys, double terms = 1) {
    const std::string path = "MODEL.LOSSES." + section;
    const bool used = peer_->uses(std::ranges::count(names_, name) > 0, path, keys);
    const double weight = used ? peer_->number(path + ".SCALE", 1) : 0;
    peer_->set("loss." + ours + ".weight", mgn_ && peer_->old() ? terms * weight : weight,
               used ? path + ".SCALE" : kNames);
    return used;
  }

  void cross_entropy() {
    if (!weigh("CrossEntropyLoss", "CE", "cross_entropy", {"EPSILON", "ALPHA", "SCALE"}, 8)) return;
    const std::string epsilon = "MODEL.LOSSES.CE.EPSILON";
    if (peer_->uses(peer_->number(epsilon, 0) < 0, "MODEL.LOSSES.CE", {"ALPHA"})) {
      peer_->copy("MODEL.LOSSES.CE.ALPHA", "loss.adaptive_smoothing",
                  peer_->by_schema("0.3", "0.2"));
    } else {
      peer_->copy(epsilon, "loss.smoothing", "0");
    }
  }

  void triplet() {
    const std::string section = "MODEL.LOSSES.TRI";
    if (!weigh("TripletLoss", "TRI", "triplet",
               {"MARGIN", "NORM_FEAT", "HARD_MINING", "USE_COSINE_DIST", "SCALE"}, 5)) {
      return;
    }
    peer_->set("loss.triplet.margin", std::max(0.0, peer_->number(section + ".MARGIN", 0.3)),
               section + ".MARGIN");
    const bool hard = peer_->flag(section + ".HARD_MINING", peer_->old());
    peer_->set("loss.triplet.mining", hard ? "hard" : "weighted", section + ".HARD_MINING");
    std::string distance = "euclidean";
    if (peer_->flag(section + ".NORM_FEAT", false))
      distance = peer_->by_schema("unit", "unit_squared");
    if (peer_->old() && peer_->flag(section + ".USE_COSINE_DIST", false)) distance = "cosine";
    peer_->set("loss.triplet.distance", distance, section + ".NORM_FEAT");
  }

  void on_pairs(const std::string& name, const std::string& section, const std::string& ours) {
    if (!weigh(name, section, ours, {"MARGIN", "GAMMA", "SCALE"})) return;
    peer_->copy("MODEL.LOSSES." + section + ".MARGIN", "loss." + ours + ".margin", "0.25");
    peer_->copy("MODEL.LOSSES." + section + ".GAMMA", "loss." + ours + ".gamma", "128");
  }

  PeerConfig* peer_;
  bool mgn_;
  std::vector<std::string> names_;
};

}  // namespace

Architecture import_model(PeerConfig& peer) {
  const std::string path = "MODEL.META_ARCHITECTURE";
  Meanings kinds{{"Baseline", "baseline"}, {"MGN", peer.by_schema("mgn_2020", "mgn")}};
  if (!peer.old()) kinds.insert(kinds.end(), {{"MoCo", "moco"}, {"Distiller", "distiller"}});
  const std::string kind = peer.choice(path, "Baseline", kinds);
  Architecture architecture = import_backbone(peer);
  architecture.mgn = kind.starts_with("mgn");
  architecture.distils = kind == "distiller";
  peer.set("model.architecture", architecture.mgn ? kind : "baseline", path);
  import_pool(peer, architecture);
  import_classifier(peer, import_neck(peer, architecture));
  Losses(peer, architecture.mgn).translate();
  if (peer.old()) return architecture;

  if (peer.uses(kind == "moco", "MODEL", {"QUEUE_SIZE"})) {
    peer.set("loss.memory.weight", 1, path);
    peer.set("loss.memory.kind", "cosface", path);
    peer.copy("MODEL.QUEUE_SIZE", "loss.memory.size", "8192");
  }
  return architecture;
}

}  // namespace lockstep::importers::fast_reid
