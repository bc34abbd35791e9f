#include "tasks/reid/prediction.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/reid/evaluation.hpp"

namespace lockstep::tasks::reid {
namespace {

class FeaturePredictor final : public Predictor {
 public:
  FeaturePredictor(const config::Recipe& recipe, const LabelledImages& input)
      : recipe_(&recipe), input_(&input) {}

  OutputKind output_kind() const override { return OutputKind::features; }
  Index chunk() const override { return ChunkShape{}.samples; }

  std::vector<Prediction> predict(Evaluator& evaluator, const Images& images,
                                  const Wanted& /*wanted*/) const override {
    return input_->predict(evaluator, images, kFeatures, recipe_->flag("eval.flip"));
  }

  std::vector<std::vector<PredictedItem>> match(Evaluator& evaluator, Tensor&& features,
                                                Index queries, Index most) const override {
    return match_gallery(evaluator.world(), evaluator.device(), std::move(features), queries, most,
                         ranking_options(*recipe_));
  }

 private:
  const config::Recipe* recipe_;
  const LabelledImages* input_;
};

class MatchIllustrator final : public Illustrator {
 public:
  explicit MatchIllustrator(const LabelledImages& input) : input_(&input) {}

  Picture training_sample(const data::Feed& feed, Index step, Index position) const override {
    // Without its caption: an identity's name may be a person's, and reports get passed around.
    return {input_->training_picture(feed, step, position).image, ""};
  }

  std::vector<Picture> examples(const Details& details) const override {
    std::vector<Picture> all;
    all.reserve(details.examples.size());
    for (const auto& [query, matches] : details.examples) all.push_back(example(query, matches));
    return all;
  }

 private:
  Picture example(Index query, const std::vector<PredictedItem>& matches) const {
    const data::Split& queries = input_->split("query");
    const data::Split& gallery = input_->split("gallery");
    std::vector<pictures::Tile> tiles{{queries.image(query), "query", pictures::kBlue}};
    Index hits = 0;
    const auto add = [&](Index rank) {
      const Index image = matches[rank - 1].label;
      const bool right = gallery.column("label")[image] == queries.column("label")[query];
      tiles.push_back({gallery.image(image), fmt::format("{} {}", rank, right ? "right" : "wrong"),
                       right ? pictures::kGreen : pictures::kRed});
      return right;
    };
    const Index best = std::min(std::ssize(matches), kExampleMatches);
    for (Index rank = 1; rank <= best; ++rank) hits += add(rank) ? 1 : 0;
    std::string caption = fmt::format("Query {}: {} right of the best {}", query, hits, best);
    if (std::ssize(matches) > best) {
      add(std::ssize(matches));
      tiles.back().text = std::to_string(matches.size());
      caption += fmt::format(", and the first right one at rank {}", matches.size());
    }
    return {pictures::side_by_side(tiles), caption};
  }

  const LabelledImages* input_;
};

}  // namespace

std::shared_ptr<const Predictor> predictor(const config::Recipe& recipe,
                                           const LabelledImages& images) {
  return std::make_shared<FeaturePredictor>(recipe, images);
}

std::shared_ptr<const Illustrator> illustrator(const LabelledImages& images) {
  return images.dataset() == nullptr ? nullptr : std::make_shared<MatchIllustrator>(images);
}

}  // namespace lockstep::tasks::reid
