#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/run/model/model.hpp"
#include "lockstep/run/predict/predict.hpp"
#include "lockstep/tasks/predictor.hpp"

namespace lockstep::run {

/// A Search with the model's defaults filled in.
struct Selection : tasks::Wanted {
  std::optional<tasks::Tiling> tiling;

  /// Leaves the items that are reported, best first.
  void apply(std::vector<tasks::PredictedItem>& items) const;
};

/// A model that is loaded to predict. Only the constructor and `match` are collective.
class ReadyModel {
 public:
  /// `model` is a run, a checkpoint, or a recipe with `model.weights`. `job` must outlive it.
  ReadyModel(const Job& job, const std::filesystem::path& model);
  ReadyModel(const ReadyModel&) = delete;
  ReadyModel& operator=(const ReadyModel&) = delete;

  const config::Recipe& recipe() const { return named_.file.recipe; }
  const Classes& classes() const { return model_.classes; }
  const Hardware& hardware() const { return model_.hardware; }
  tasks::OutputKind output_kind() const { return predictor_->output_kind(); }
  /// The default of Search::min_score, if the model has one of its own.
  std::optional<double> threshold() const { return named_.threshold(); }
  /// A hash of the weights.
  const std::string& fingerprint() const { return fingerprint_; }
  /// Parts of a list of whole images that begin at multiples of this give the same bits as the
  /// list.
  Index chunk() const { return predictor_->chunk(); }

  /// Throws BadInput for tiles that this model cannot use.
  Selection selection(const Search& search) const;

  /// One for each image, with just the items that are reported. Each image is asked for once.
  std::vector<tasks::Prediction> predict(const tasks::Images& images,
                                         const Selection& selection) const;
  /// The same for images that are decoded already.
  std::vector<tasks::Prediction> predict(std::span<const io::Image> images,
                                         const Selection& selection) const;

  /// As Predictor::match.
  std::vector<std::vector<tasks::PredictedItem>> match(Tensor&& features, Index queries,
                                                       Index most) const;

 private:
  NamedModel named_;
  StandaloneModel model_;
  std::shared_ptr<const tasks::Predictor> predictor_;
  std::string fingerprint_;
};

}  // namespace lockstep::run
