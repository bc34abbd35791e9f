#include "tasks/reid/evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "tasks/reid/ranking.hpp"

namespace lockstep::tasks::reid {
namespace {

void keep_direction(Index /*sample*/, std::span<const float> feature, std::span<float> unit) {
  double squares = 0;
  for (const double value : feature) squares += value * value;
  const double factor = 1 / std::max(std::sqrt(squares), 1e-12);
  std::ranges::transform(feature, unit.begin(),
                         [&](float value) { return static_cast<float>(value * factor); });
}

Identities identities_of(const data::Split& split) {
  return {split.column("label"), split.column("camera")};
}

}  // namespace

std::vector<config::Key> evaluation_keys() {
  using config::flag;
  using config::integer;
  using config::number;
  constexpr double kMostNeighbours = 200;
  return {
      config::text("eval.distance", "cosine", "Between features.").one_of({"cosine", "euclidean"}),
      flag("eval.flip", "false", "Average the features of each image and of its mirror image."),
      flag("eval.aqe.enabled", "false", "Query expansion: mix each feature with its neighbours."),
      integer("eval.aqe.k", "5", "The neighbours, itself included.").between(1, kMostNeighbours),
      number("eval.aqe.alpha", "3", "Each weighs its cosine to this power.").between(0, 100),
      integer("eval.aqe.rounds", "1", "How often.").between(1, 100),
      flag("eval.rerank.enabled", "false", "Re-rank by k-reciprocal neighbours."),
      integer("eval.rerank.k1", "20", "The neighbours that may be reciprocal.")
          .between(1, kMostNeighbours),
      integer("eval.rerank.k2", "6", "The neighbours whose sets are averaged.")
          .between(1, kMostNeighbours),
      number("eval.rerank.lambda", "0.3", "The share of the original distance.").between(0, 1)};
}

void check_evaluation(const LabelledImages& images) {
  check_matchable(identities_of(images.split("query")), identities_of(images.split("gallery")));
}

Metrics evaluate(const config::Recipe& /*recipe*/, const LabelledImages& images,
                 Evaluator& evaluator) {
  const auto embed = [&](const std::string& name) {
    const data::Split& split = images.split(name);
    return Embedded{evaluator.predict(images.evaluation_feed(split), split.size(), "features", 0,
                                      keep_direction),
                    identities_of(split)};
  };
  const Embedded queries = embed("query");
  const Embedded gallery = embed("gallery");
  return rank_gallery(evaluator.world(), evaluator.device(), queries, gallery);
}

}  // namespace lockstep::tasks::reid
