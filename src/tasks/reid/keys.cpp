#include "tasks/reid/keys.hpp"

#include "lockstep/nn/norm_layer.hpp"

namespace lockstep::tasks::reid {
namespace {

using config::flag;
using config::integer;
using config::Key;
using config::number;
using config::text;

std::vector<Key> head_keys() {
  return {
      text("model.architecture", "baseline",
           "One head, or MGN as now or as in 2020; its losses are means over its heads.")
          .one_of({"baseline", "mgn", "mgn_2020"}),
      text("model.pool", "average",
           "A head's pooling. GeM's power is 3, or trained from 3. `backbone` is what the "
           "backbone's published classifier takes, such as a ViT's class token.")
          .one_of({"average", "max", "average_max", "gem", "gem_trained", "backbone"})
          .binds_weights(),
      integer("model.embedding", "0", "The width that a head reduces to; 0 for no reduction.")
          .between(0, 65536),
      flag("model.neck", "true", "Whether a head ends in a batch norm without a shift."),
      nn::norm_kind_key("model.neck_norm", "The kind of that norm; `group` has 32 groups."),
      text("model.metric_features", "before",
           "Whether losses on pairs take a head's features before or after its neck.")
          .one_of({"before", "after"}),
      text("model.classifier", "linear", "The kind of logits; all but linear are of cosines.")
          .one_of({"linear", "cos", "arc", "circle"}),
      number("model.classifier_scale", "1", "Multiplies the logits.").above(0),
      number("model.classifier_margin", "0", "The margin of cos, arc and circle.").between(0, 2),
      number("model.classifier_std", "0.01", "The deviation of the classifier's first weights.")
          .at_least(0),
  };
}

Key weight(const std::string& loss, const char* fallback, const std::string& title) {
  return number("loss." + loss + ".weight", fallback, "Multiplies " + title + "; 0 leaves it out.")
      .at_least(0);
}

std::vector<Key> class_loss_keys() {
  return {
      weight("cross_entropy", "1", "the cross-entropy"),
      number("loss.adaptive_smoothing", config::kOptional,
             "In place of loss.smoothing: smooth by this times the label's probability.")
          .between(0, 1),
      weight("focal", "0", "the focal loss"),
      number("loss.focal.alpha", "0.25", "A further factor of the focal loss.").above(0),
      number("loss.focal.gamma", "2", "The power of 1 - p.").between(0, 100),
  };
}

std::vector<Key> pair_loss_keys() {
  return {
      weight("triplet", "1", "the triplet loss"),
      number("loss.triplet.margin", "0.3", "Between positive and negative; 0 is the soft margin.")
          .at_least(0),
      text("loss.triplet.mining", "hard", "The hardest pairs, or all pairs weighted by a softmax.")
          .one_of({"hard", "weighted"}),
      text("loss.triplet.distance", "euclidean",
           "unit is Euclidean between unit vectors, unit_squared is 2 - 2 cos, cosine is 1 - cos.")
          .one_of({"euclidean", "unit", "unit_squared", "cosine"}),
      weight("circle", "0", "the circle loss on pairs"),
      number("loss.circle.margin", "0.25", "The circle loss's margin.").between(0, 1),
      number("loss.circle.gamma", "128", "The circle loss's scale.").above(0),
      weight("cosface", "0", "the cosface loss on pairs"),
      number("loss.cosface.margin", "0.25", "The cosface loss's margin.").between(0, 2),
      number("loss.cosface.gamma", "128", "The cosface loss's scale.").above(0),
  };
}

std::vector<Key> memory_keys() {
  return {
      weight("memory", "0", "the loss of the batch against a memory of earlier features"),
      text("loss.memory.kind", "contrastive", "XBM's contrastive, fast-reid's cosface, or circle.")
          .one_of({"contrastive", "cosface", "circle"}),
      integer("loss.memory.size", "8192", "How many features the memory holds; at least a batch.")
          .between(1, 1 << 20),
      integer("loss.memory.start", "0", "The steps before the memory is first filled and used.")
          .between(0, 1 << 30),
      number("loss.memory.margin", config::kOptional,
             "Unless given, 0.5 for contrastive and 0.25 for the others.")
          .between(0, 1),
      number("loss.memory.gamma", "32", "The scale of cosface and circle.").above(0),
  };
}

}  // namespace

std::vector<Key> model_keys() {
  std::vector<Key> keys;
  for (const auto& group : {head_keys(), class_loss_keys(), pair_loss_keys(), memory_keys()}) {
    keys.insert(keys.end(), group.begin(), group.end());
  }
  return keys;
}

}  // namespace lockstep::tasks::reid
