#include "lockstep/run/predict/predict.hpp"

#include <algorithm>
#include <limits>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/run/data/image_bits.hpp"
#include "lockstep/run/model/model.hpp"
#include "lockstep/tasks/examples.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "run/predict/result_files.hpp"
#include "run/predict/rounds.hpp"
#include "run/recipe/idle_settings.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
namespace pictures = tasks::pictures;
using tasks::OutputKind;
using tasks::PredictedItem;
using tasks::Prediction;

/// Which of an image's items are reported.
struct Selection : tasks::Wanted {
  Selection(const PredictOptions& options, OutputKind output_kind) {
    if (output_kind == OutputKind::boxes) min_score = pictures::kLeastBoxScore;
    if (output_kind == OutputKind::classes) top = 5;
    if (output_kind == OutputKind::tags) min_score = tasks::kLeastTagScore;
    if (output_kind == OutputKind::features) top = 10;
    min_score = static_cast<float>(options.min_score.value_or(min_score));
    top = options.top.value_or(top);
  }

  void apply(std::vector<PredictedItem>& items) const {
    std::ranges::stable_sort(items, std::greater(), &PredictedItem::score);
    std::erase_if(items, [&](const PredictedItem& item) { return item.score < min_score; });
    items.resize(std::min(top, std::ssize(items)));
  }
};

std::string hash_of_job(const PredictionJob& subject, const config::Recipe& recipe,
                        const Selection& selection) {
  Hasher hasher;
  hasher.add(subject.fingerprint).add(recipe.yaml());
  hasher.add(fmt::format("{} {} {}", selection.min_score, selection.top, subject.pictures));
  for (const std::string& name : subject.classes.names) hasher.add(name);
  for (const std::string& id : subject.classes.ids) hasher.add(id);
  for (const std::vector<ImageFile>* files : {&subject.images, &subject.gallery}) {
    hasher.add(std::ssize(*files));
    for (const ImageFile& file : *files) hasher.add(file.path).add(file.hash);
  }
  return hasher.hex();
}

io::Image picture_of(const PredictionJob& subject, Index row,
                     const std::vector<PredictedItem>& items) {
  constexpr Index kMostSide = 2048;
  constexpr Index kMostClassifiedSide = 640;
  constexpr Index kTileSide = 256;
  constexpr Index kMostTiles = 20;
  const auto scene = [](std::span<const ImageFile> files, Index index, Index most_side) {
    return pictures::scene_of(FileImages(files), index, most_side);
  };
  const std::vector<std::string>& names = subject.classes.names;
  switch (subject.output_kind) {
    case OutputKind::classes:
    case OutputKind::tags:
      return with_classes(scene(subject.images, row, kMostClassifiedSide), items, names);
    case OutputKind::boxes:
      return with_boxes(scene(subject.images, row, kMostSide), items, names);
    case OutputKind::polygons:
      return with_polygons(scene(subject.images, row, kMostSide), items);
    case OutputKind::features:
      break;
  }
  std::vector<pictures::Tile> tiles{
      {scene(subject.images, row, kTileSide).image, "query", pictures::kBlue}};
  for (Index i = 0; i < std::min(kMostTiles, std::ssize(items)); ++i) {
    tiles.push_back({scene(subject.gallery, items[i].label, kTileSide).image,
                     fmt::format("{}: {:#.3g}", i + 1, items[i].score), pictures::kSlate});
  }
  return side_by_side(tiles);
}

/// One job's way from checked images to files. All of it is collective.
class Predicting {
 public:
  Predicting(const Job& job, const PredictionJob& subject, const OutFolder& out,
             const tasks::Predictor& predictor, const Selection& selection, int threads)
      : job_(&job),
        subject_(&subject),
        out_(&out),
        predictor_(&predictor),
        selection_(selection),
        threads_(threads) {}

  /// Gives the number of items, on rank 0.
  Index run(tasks::Evaluator& evaluator) {
    drafts_ = job_->world->on_root([&] {
      outputs_ = out_->outputs_for(*subject_);
      files_.emplace(outputs_->drafts(), *subject_);
      return outputs_->drafts().string();
    });
    subject_->gallery.empty() ? predict_each(evaluator) : match(evaluator);
    const ActivityScope activity("writing the results");
    do_on_root(*job_->world, [&] {
      files_->finish();
      if (const std::string moved = outputs_->commit(); !moved.empty())
        job_->log->info("{}", moved);
    });
    return files_ ? files_->items() : 0;
  }

 private:
  using Work = std::function<std::vector<Prediction>(Range)>;
  using Take = std::function<void(Range, std::string_view)>;

  void in_rounds(const std::string& activity, Index count, const Work& work, const Take& take) {
    const auto message_for = [&](Range part) {
      std::string message;
      for (const Prediction& prediction : work(part)) put(message, prediction);
      return message;
    };
    run_rounds(*job_, {activity, count, predictor_->chunk(), message_for, take});
  }

  std::vector<Prediction> predict(tasks::Evaluator& evaluator, std::span<const ImageFile> files,
                                  Range part) const {
    return predictor_->predict(evaluator, FileImages(files.subspan(part.begin, part.size())),
                               selection_);
  }

  /// Selects, draws and writes what `work` finds in each of the images.
  void report(const std::string& activity, const Work& work) {
    const auto select_and_draw = [&](Range part) {
      std::vector<Prediction> predictions = work(part);
      for_each_on_threads(part, threads_, [&](Index row) {
        std::vector<PredictedItem>& items = predictions[row - part.begin].items;
        selection_.apply(items);
        if (!subject_->pictures) return;
        OutFolder::write_picture(drafts_ / OutFolder::picture_name(row, subject_->images[row]),
                                 picture_of(*subject_, row, items));
      });
      return predictions;
    };
    const auto write = [&](Range part, std::string_view message) {
      if (!files_) return;
      std::vector<Prediction> predictions(part.size());
      for (Prediction& prediction : predictions) prediction = tasks::take_prediction(message);
      files_->add(predictions);
    };
    in_rounds(activity, std::ssize(subject_->images), select_and_draw, write);
  }

  void predict_each(tasks::Evaluator& evaluator) {
    report("predicting", [&](Range part) {
      std::vector<Prediction> predictions = predict(evaluator, subject_->images, part);
      if (!has_logits(subject_->output_kind)) return predictions;
      for (auto& [logits, items] : predictions) {
        items = tasks::top_classes(logits, selection_.top, subject_->output_kind);
      }
      return predictions;
    });
  }

  /// The queries' and then the gallery's, on every rank. They are chunked as one list, as in
  /// evaluation.
  Tensor all_features(tasks::Evaluator& evaluator) {
    std::vector<ImageFile> all = subject_->images;
    all.insert(all.end(), subject_->gallery.begin(), subject_->gallery.end());
    Tensor features;
    const auto keep = [&](Range part, std::string_view message) {
      for (Index row = part.begin; row < part.end; ++row) {
        const std::vector<float> values = tasks::take_prediction(message).values;
        if (row == 0) features = Tensor::zeros(DType::f32, {std::ssize(all), std::ssize(values)});
        std::ranges::copy(values, &features.as<float>()[row * values.size()]);
      }
    };
    in_rounds(
        "predicting", std::ssize(all), [&](Range part) { return predict(evaluator, all, part); },
        keep);
    return features;
  }

  void match(tasks::Evaluator& evaluator) {
    Tensor features = all_features(evaluator);
    const Index queries = std::ssize(subject_->images);
    const Index width = features.shape[1];
    // Matching may change the features.
    const std::span<const float> all = features.as<float>();
    const std::vector<float> own(all.begin(), all.begin() + queries * width);
    if (files_) files_->add_gallery(all.subspan(own.size()));
    // One more, since a query that is in the gallery is no match for itself.
    auto matches = predictor_->match(evaluator, std::move(features), queries, selection_.top + 1);
    report("drawing", [&](Range part) {
      std::vector<Prediction> predictions;
      for (Index row = part.begin; row < part.end; ++row) {
        std::erase_if(matches[row], [&](const PredictedItem& match) {
          return fs::equivalent(subject_->images[row].path, subject_->gallery[match.label].path);
        });
        const auto first = own.begin() + row * width;
        predictions.push_back({{first, first + width}, std::move(matches[row])});
      }
      return predictions;
    });
  }

  const Job* job_;
  const PredictionJob* subject_;
  const OutFolder* out_;
  const tasks::Predictor* predictor_;
  Selection selection_;
  int threads_;
  fs::path drafts_;
  /// On rank 0.
  std::unique_ptr<io::Outputs> outputs_;
  std::optional<ResultFiles> files_;
};

void conclude(Log& log, const PredictionJob& subject, const OutFolder& out, Index items,
              double seconds) {
  std::string found;
  if (subject.output_kind == OutputKind::boxes) found = fmt::format(", and found {} boxes", items);
  if (subject.output_kind == OutputKind::polygons)
    found = fmt::format(", and found {} polygons", items);
  if (!subject.gallery.empty()) found = fmt::format(", against {}", subject.gallery.size());
  log.info("Predicted {} in {}{}.", counted(std::ssize(subject.images), "image"),
           clock_time(seconds), found);
  if (subject.output_kind == OutputKind::boxes && items == 0) {
    log.info("To see boxes that the model is less sure of, add --min-score 0.05.");
  }
  if (subject.output_kind == OutputKind::features && subject.gallery.empty()) {
    log.info("These are features. To find each image's best matches, add --gallery DIR.");
  }
  log.info("Wrote {}, {}{}.", (out.path() / kPredictionsJson).string(), kPredictionsHdf5,
           subject.pictures ? " and pictures/" : "");
}

}  // namespace

void predict(const Job& job, const PredictOptions& options) {
  const OutFolder out(options.out);
  do_on_root(*job.world, [&] { out.outputs_for({}); });
  NamedModel named = read_model(job, options.model, Use::inference);
  refuse_training_settings(named.file.recipe, *job.log);
  PredictionJob subject{.task = named.file.recipe.text("task"),
                        .images = list_images(job, options.images)};
  if (!options.gallery.empty()) subject.gallery = list_images(job, options.gallery);

  const StandaloneModel model(named);
  const auto predictor = model.task->predictor();
  if (!predictor)
    throw BadInput("A {} model cannot predict: its task has no `predictor`.", subject.task);
  subject.output_kind = predictor->output_kind();
  if (subject.output_kind != OutputKind::features && !subject.gallery.empty()) {
    throw BadInput("--gallery is for re-identification, and this is a {} model.", subject.task);
  }
  subject.classes = model.classes;
  subject.fingerprint = store::fingerprint(model.trainer->state());
  subject.pictures =
      options.pictures && (subject.output_kind != OutputKind::features || !subject.gallery.empty());

  const Stopwatch watch;
  const int threads = model.hardware.threads;
  for (std::vector<ImageFile>* files : {&subject.images, &subject.gallery}) {
    std::ranges::move(check_images(job, *files, threads), std::back_inserter(subject.skipped));
    for (ImageFile& file : *files) file.bits = image_bits_of(named.file.recipe);
  }
  const Selection selection(options, subject.output_kind);
  subject.job = hash_of_job(subject, named.file.recipe, selection);
  Predicting predicting(job, subject, out, *predictor, selection, threads);
  model.trainer->with_evaluator([&](tasks::Evaluator& evaluator) {
    const Index items = predicting.run(evaluator);
    conclude(*job.log, subject, out, items, watch.seconds());
  });
}

}  // namespace lockstep::run
