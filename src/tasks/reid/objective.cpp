#include "tasks/reid/objective.hpp"

#include "lockstep/base/error.hpp"

#include "tasks/reid/ops/heads.hpp"
#include "tasks/reid/ops/losses.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Value;

PairLoss::Kind pair_loss_named(const std::string& name) {
  if (name == "contrastive") return PairLoss::Kind::contrastive;
  return name == "circle" ? PairLoss::Kind::circle : PairLoss::Kind::cosface;
}

/// Logits and gathered features that no term uses are dropped when the graph is planned.
class Objective {
 public:
  Objective(graph::Graph& graph, const config::Recipe& recipe, const LabelledImages& images)
      : graph_(graph), recipe_(recipe), images_(images), labels_(LabelledImages::labels(graph)) {}

  std::vector<graph::Output> terms(const Embeddings& embeddings) {
    std::vector<Value> logits;
    logits.reserve(embeddings.heads.size());
    for (const Embeddings::Head& head : embeddings.heads) logits.push_back(classify(head));
    add_term("cross_entropy", logits, [&](Value x) { return cross_entropy(x); });
    add_term("focal", logits, [&](Value x) { return focal(x); });

    // On the global batch: the hardest pair is often on another rank.
    const Value pairs = pair_relations(graph_, gather(graph_, labels_));
    std::vector<Value> gathered;
    gathered.reserve(embeddings.compared.size());
    for (const auto& [name, features] : embeddings.compared) {
      gathered.push_back(gather(graph_, features));
    }
    add_term("triplet", gathered, [&](Value x) { return triplet(x, pairs); });
    for (const std::string name : {"circle", "cosface"}) {
      add_term(name, gathered, [&](Value x) { return on_cosines(name, x, pairs); });
    }
    add_term("memory", embeddings.compared, [&](const graph::Output& x) { return memory(x); });
    return terms_;
  }

 private:
  float setting(const std::string& key) const { return static_cast<float>(recipe_.number(key)); }

  template <class Part, class Loss>
  void add_term(const std::string& name, const std::vector<Part>& parts, const Loss& loss) {
    const float weight = setting("loss." + name + ".weight");
    if (weight == 0) return;
    Value sum;
    for (const Part& part : parts) {
      const Value term = loss(part);
      sum = sum ? add(graph_, sum, term) : term;
    }
    terms_.push_back({name, scale(graph_, sum, weight / static_cast<float>(parts.size()))});
  }

  Value classify(const Embeddings::Head& head) const {
    const std::string& name = recipe_.text("model.classifier");
    Margin margin{.margin = setting("model.classifier_margin"),
                  .scale = setting("model.classifier_scale")};
    if (name == "linear") {
      return scale(graph_, linear(graph_, head.features, head.classifier), margin.scale);
    }
    if (name == "arc") margin.kind = Margin::Kind::arc;
    if (name == "circle") margin.kind = Margin::Kind::circle;
    const Value cosines = class_cosines(graph_, head.features, head.classifier);
    return margin_logits(graph_, cosines, labels_, margin);
  }

  Value classes() const { return class_relations(graph_, labels_, images_.classes()); }

  Value cross_entropy(Value logits) const {
    if (!recipe_.has("loss.adaptive_smoothing")) {
      return images_.cross_entropy(graph_, logits, labels_);
    }
    const float alpha = setting("loss.adaptive_smoothing");
    return mean(graph_, adaptive_cross_entropy(graph_, logits, classes(), alpha));
  }

  Value focal(Value logits) const {
    return mean(graph_, focal_losses(graph_, logits, classes(), setting("loss.focal.alpha"),
                                     setting("loss.focal.gamma")));
  }

  Value distances(Value features) const {
    const std::string& kind = recipe_.text("loss.triplet.distance");
    if (kind == "euclidean") return pairwise_distances(graph_, features);
    const Value unit = unit_rows(graph_, features);
    if (kind == "unit") return pairwise_distances(graph_, unit);
    return pairwise_squares(graph_, unit, kind == "cosine" ? 0.5F : 1.0F);
  }

  Value triplet(Value features, Value pairs) const {
    const bool hard = recipe_.text("loss.triplet.mining") == "hard";
    return mean(graph_, triplet_losses(graph_, distances(features), pairs,
                                       hard ? Mining::hard : Mining::weighted,
                                       setting("loss.triplet.margin")));
  }

  Value on_cosines(const std::string& name, Value features, Value pairs) const {
    const Value cosines = pairwise_squares(graph_, unit_rows(graph_, features), -0.5F, 1);
    const PairLoss loss{pair_loss_named(name), setting("loss." + name + ".margin"),
                        setting("loss." + name + ".gamma")};
    return mean(graph_, pair_losses(graph_, cosines, pairs, loss));
  }

  Value memory(const graph::Output& features) const {
    const MemoryOptions options{"memory." + features.name, recipe_.integer("loss.memory.size"),
                                recipe_.integer("loss.memory.start")};
    if (options.size < graph_.batch()) {
      throw BadInput(
          "{}: a memory of {} features cannot hold a batch of {}; raise loss.memory.size",
          recipe_.origin("loss.memory.size"), options.size, graph_.batch());
    }
    PairLoss loss{.kind = pair_loss_named(recipe_.text("loss.memory.kind")),
                  .gamma = setting("loss.memory.gamma")};
    loss.margin = loss.kind == PairLoss::Kind::contrastive ? 0.5F : 0.25F;
    if (recipe_.has("loss.memory.margin")) loss.margin = setting("loss.memory.margin");
    const auto [cosines, relations] =
        remember(graph_, unit_rows(graph_, features.value), labels_, options);
    return mean(graph_, pair_losses(graph_, cosines, relations, loss));
  }

  graph::Graph& graph_;
  const config::Recipe& recipe_;
  const LabelledImages& images_;
  Value labels_;
  std::vector<graph::Output> terms_;
};

}  // namespace

std::vector<graph::Output> loss_terms(graph::Graph& graph, const config::Recipe& recipe,
                                      const LabelledImages& images, const Embeddings& embeddings) {
  std::vector<graph::Output> terms = Objective(graph, recipe, images).terms(embeddings);
  if (terms.empty() && recipe.number("distill.weight") == 0) {
    throw BadInput("{}: every loss has a weight of 0; raise one, such as loss.cross_entropy.weight",
                   recipe.origin("loss.cross_entropy.weight"));
  }
  return terms;
}

void check_negatives(const config::Recipe& recipe) {
  if (recipe.text("sampler.kind") == "permutation") return;
  const Index batch = recipe.integer("batch");
  const Index per_identity = recipe.integer("sampler.per_identity");
  for (const std::string name : {"triplet", "circle", "cosface"}) {
    if (recipe.number("loss." + name + ".weight") == 0 || batch > per_identity) continue;
    throw BadInput(
        "a batch of {} holds one identity, so the {} loss has no negative; raise batch or lower "
        "sampler.per_identity ({})",
        batch, name, per_identity);
  }
}

}  // namespace lockstep::tasks::reid
