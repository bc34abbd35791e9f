#include "tasks/reid/evaluation.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace lockstep::tasks::reid {
namespace {

/// The queries and the gallery in one feed, so that their features are made in one tensor and never
/// copied.
class QueriesThenGallery final : public data::Feed {
 public:
  QueriesThenGallery(const LabelledImages& images, bool mirrored)
      : queries_(images.evaluation_feed(images.split("query"), mirrored)),
        gallery_(images.evaluation_feed(images.split("gallery"), mirrored)),
        query_count_(images.split("query").size()) {}

  std::vector<data::Field> fields() const override { return queries_.fields(); }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    const auto [feed, sample] = locate(step, position);
    feed->fill(0, sample, out);
  }

  void read_ahead(Index step, Index position) const override {
    const auto [feed, sample] = locate(step, position);
    feed->read_ahead(0, sample);
  }

 private:
  std::pair<const data::Feed*, Index> locate(Index step, Index position) const {
    const Index sample = step * ChunkShape{}.samples + position;
    if (sample < query_count_) return {&queries_, sample};
    return {&gallery_, sample - query_count_};
  }

  data::EvaluationFeed queries_;
  data::EvaluationFeed gallery_;
  Index query_count_;
};

Tensor embed(const LabelledImages& images, Evaluator& evaluator, bool flip) {
  const Index count = images.split("query").size() + images.split("gallery").size();
  const auto keep = [](Index /*sample*/, std::span<const float> feature, std::span<float> kept) {
    std::ranges::copy(feature, kept.begin());
  };
  Tensor features = evaluator.predict(QueriesThenGallery(images, false), count, kFeatures, 0, keep);
  if (!flip) return features;
  // In place, since a second copy of MSMT17's would take 730 MiB.
  const auto average = [&](Index sample, std::span<const float> mirrored, std::span<float>) {
    const auto own = features.as<float>().subspan(sample * mirrored.size(), mirrored.size());
    for (std::size_t k = 0; k < own.size(); ++k) own[k] = (own[k] + mirrored[k]) / 2;
  };
  evaluator.predict(QueriesThenGallery(images, true), count, kFeatures, 1, average);
  share_rows(evaluator.world(), {count, ChunkShape{}.samples}, features);
  return features;
}

/// The identities of the queries and of the gallery. Copies of an image under one identity count as
/// from one camera, the query's, so that no query is matched with itself. If that leaves no match
/// at all, the cameras stand as they are stated.
class TestIdentities {
 public:
  explicit TestIdentities(const LabelledImages& images)
      : queries_(&images.split("query")), gallery_(&images.split("gallery")) {
    std::map<std::pair<std::int32_t, std::uint64_t>, std::int32_t> first_cameras;
    for (const data::Split* split : {queries_, gallery_}) {
      const auto labels = split->column("label");
      const auto cameras = split->column("camera");
      for (Index i = 0; const std::uint64_t image : split->checksums()) {
        if (split == queries_) first_cameras.try_emplace({labels[i], image}, cameras[i]);
        const auto query = first_cameras.find({labels[i], image});
        cameras_.push_back(query == first_cameras.end() ? cameras[i] : query->second);
        ++i;
      }
    }
    only_copies_ = !any_matchable(queries(), gallery());
    if (!only_copies_) return;
    const auto rest = std::ranges::copy(queries_->column("camera"), cameras_.begin()).out;
    std::ranges::copy(gallery_->column("camera"), rest);
  }

  /// Whether every match is a copy of a query.
  bool only_copies() const { return only_copies_; }

  Identities queries() const {
    return {queries_->column("label"), std::span(cameras_).first(queries_->size())};
  }
  Identities gallery() const {
    return {gallery_->column("label"), std::span(cameras_).last(gallery_->size())};
  }

 private:
  const data::Split* queries_;
  const data::Split* gallery_;
  std::vector<std::int32_t> cameras_;
  bool only_copies_ = false;
};

}  // namespace

std::vector<config::Key> evaluation_keys() {
  using config::flag;
  using config::integer;
  using config::number;
  constexpr double kMostNeighbours = 200;
  return {
      config::text("eval.distance", "cosine", "The distance between features.")
          .one_of({"cosine", "euclidean"}),
      flag("eval.flip", "false", "Average the features of each image and of its mirror image."),
      flag("eval.aqe.enabled", "false", "Query expansion: mix each feature with its neighbours."),
      integer("eval.aqe.k", "5", "The neighbours that are mixed, counting the feature itself.")
          .between(1, kMostNeighbours),
      number("eval.aqe.alpha", "3", "A neighbour's weight is its cosine to this power.")
          .between(0, 100),
      integer("eval.aqe.rounds", "1", "How many times the features are mixed.").between(1, 100),
      flag("eval.rerank.enabled", "false", "Re-rank by k-reciprocal neighbours."),
      integer("eval.rerank.k1", "20", "The neighbours that may be reciprocal.")
          .between(1, kMostNeighbours),
      integer("eval.rerank.k2", "6", "The neighbours whose sets are averaged.")
          .between(1, kMostNeighbours),
      number("eval.rerank.lambda", "0.3", "The share of the original distance.").between(0, 1)};
}

RankingOptions ranking_options(const config::Recipe& recipe) {
  RankingOptions options;
  if (recipe.text("eval.distance") == "euclidean") options.distance = Distance::euclidean;
  if (recipe.flag("eval.aqe.enabled")) {
    options.expansion = {recipe.integer("eval.aqe.k"), recipe.number("eval.aqe.alpha"),
                         recipe.integer("eval.aqe.rounds")};
  }
  if (recipe.flag("eval.rerank.enabled")) {
    options.reranking = {recipe.integer("eval.rerank.k1"), recipe.integer("eval.rerank.k2"),
                         recipe.number("eval.rerank.lambda")};
  }
  return options;
}

void check_evaluation(const LabelledImages& images) {
  images.evaluation_feed(images.split("query"));
  const TestIdentities identities(images);
  check_matchable(identities.queries(), identities.gallery());
}

Metrics evaluate(const config::Recipe& recipe, const LabelledImages& images, Evaluator& evaluator) {
  const TestIdentities identities(images);
  Metrics metrics = rank_gallery(
      evaluator.world(), evaluator.device(), embed(images, evaluator, recipe.flag("eval.flip")),
      identities.queries(), identities.gallery(), ranking_options(recipe), &evaluator.details());
  // As a metric, this label stands beside the scores wherever they are shown or stored.
  if (identities.only_copies()) metrics["matches_that_are_copies"] = 1;
  return metrics;
}

}  // namespace lockstep::tasks::reid
