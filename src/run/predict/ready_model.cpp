#include "run/predict/ready_model.hpp"

#include <algorithm>

#include "lockstep/tasks/pictures/drawings.hpp"

#include "run/recipe/idle_settings.hpp"

namespace lockstep::run {
namespace {

class DecodedImages final : public tasks::Images {
 public:
  explicit DecodedImages(std::span<const io::Image> images) : images_(images) {}

  Index size() const override { return std::ssize(images_); }
  io::Image image(Index index, Index /*reduction*/) const override { return images_[index]; }
  data::ImageSize size_of(Index index) const override {
    return {images_[index].height, images_[index].width};
  }

 private:
  std::span<const io::Image> images_;
};

NamedModel read_to_predict(const Job& job, const std::filesystem::path& model) {
  NamedModel named = read_model(job, model, Use::inference);
  refuse_training_settings(named.file.recipe, *job.log);
  return named;
}

}  // namespace

void Selection::apply(std::vector<tasks::PredictedItem>& items) const {
  std::ranges::stable_sort(items, std::greater(), &tasks::PredictedItem::score);
  std::erase_if(items, [&](const tasks::PredictedItem& item) { return item.score < min_score; });
  items.resize(std::min(top, std::ssize(items)));
}

ReadyModel::ReadyModel(const Job& job, const std::filesystem::path& model)
    : named_(read_to_predict(job, model)),
      model_(named_),
      predictor_(model_.task->predictor()),
      fingerprint_(store::fingerprint(model_.trainer->state())) {
  if (!predictor_) {
    throw BadInput("A {} model cannot predict: its task has no `predictor`.",
                   recipe().text("task"));
  }
}

Selection ReadyModel::selection(const Search& search) const {
  using tasks::OutputKind;
  const OutputKind kind = output_kind();
  if (search.tiling && kind != OutputKind::boxes && kind != OutputKind::polygons) {
    throw BadInput("Tiles are for finding objects or text, and this is a {} model.",
                   recipe().text("task"));
  }
  if (kind != OutputKind::features && search.min_score > 1) {
    throw BadInput("--min-score is {}, but this model's scores lie between 0 and 1.",
                   *search.min_score);
  }
  tasks::Wanted usual;
  if (kind == OutputKind::boxes) usual.min_score = tasks::pictures::kLeastBoxScore;
  if (kind == OutputKind::classes) usual.top = 5;
  if (kind == OutputKind::tags) usual.min_score = tasks::kLeastTagScore;
  if (kind == OutputKind::features) usual.top = 10;
  return {{static_cast<float>(search.min_score.value_or(threshold().value_or(usual.min_score))),
           search.top.value_or(usual.top)},
          search.tiling};
}

std::vector<tasks::Prediction> ReadyModel::predict(const tasks::Images& images,
                                                   const Selection& selection) const {
  std::vector<tasks::Prediction> predictions;
  model_.trainer->with_evaluator([&](tasks::Evaluator& evaluator) {
    predictions = selection.tiling ? predict_in_tiles(*predictor_, evaluator, images,
                                                      selection.min_score, *selection.tiling)
                                   : predictor_->predict(evaluator, images, selection);
  });
  for (auto& [values, items] : predictions) {
    if (has_logits(output_kind())) items = top_classes(values, selection.top, output_kind());
    selection.apply(items);
  }
  return predictions;
}

std::vector<tasks::Prediction> ReadyModel::predict(std::span<const io::Image> images,
                                                   const Selection& selection) const {
  return predict(DecodedImages(images), selection);
}

std::vector<std::vector<tasks::PredictedItem>> ReadyModel::match(Tensor&& features, Index queries,
                                                                 Index most) const {
  std::vector<std::vector<tasks::PredictedItem>> matches;
  model_.trainer->with_evaluator([&](tasks::Evaluator& evaluator) {
    matches = predictor_->match(evaluator, std::move(features), queries, most);
  });
  return matches;
}

}  // namespace lockstep::run
