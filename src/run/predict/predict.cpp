#include "lockstep/run/predict/predict.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/io/video.hpp"
#include "lockstep/run/data/image_bits.hpp"

#include "run/predict/gallery_cache.hpp"
#include "run/predict/predicting.hpp"

namespace lockstep::run {
namespace {

using tasks::OutputKind;

std::string hash_of_job(const PredictionJob& subject, const config::Recipe& recipe,
                        const Selection& selection) {
  Hasher hasher;
  hasher.add(subject.fingerprint).add(recipe.yaml());
  hasher.add(fmt::format("{} {} {}", selection.min_score, selection.top, subject.pictures));
  if (const auto& tiling = selection.tiling) {
    hasher.add(fmt::format("{} {}", tiling->side, tiling->overlap));
  }
  for (const std::string& name : subject.classes.names) hasher.add(name);
  for (const std::string& id : subject.classes.ids) hasher.add(id);
  for (const std::vector<ImageFile>* files : {&subject.images, &subject.gallery}) {
    hasher.add(std::ssize(*files));
    for (const ImageFile& file : *files) hasher.add(file.path).add(file.hash);
  }
  for (const ImageFile& file : subject.videos) hasher.add(file.path).add(file.hash);
  return hasher.hex();
}

/// Collective. Lists and checks the files.
PredictionJob subject_of(const Job& job, const PredictOptions& options, const ReadyModel& model) {
  const bool has_features = model.output_kind() == OutputKind::features;
  const bool matches = !options.gallery.empty();
  PredictionJob subject{.task = model.recipe().text("task"),
                        .output_kind = model.output_kind(),
                        .fingerprint = model.fingerprint(),
                        .classes = model.classes(),
                        .pictures = options.pictures && (!has_features || matches)};
  if (matches && !has_features) {
    throw BadInput("--gallery is for re-identification, and this is a {} model.", subject.task);
  }
  std::vector<ImageFile> inputs =
      list_images(job, options.inputs, matches ? Videos::passed_over : Videos::listed);
  if (matches) subject.gallery = list_images(job, options.gallery);
  for (std::vector<ImageFile>* files : {&inputs, &subject.gallery}) {
    std::ranges::move(check_images(job, *files, model.hardware().threads),
                      std::back_inserter(subject.skipped));
    for (ImageFile& file : *files) file.bits = image_bits_of(model.recipe());
  }
  for (ImageFile& file : inputs) {
    (io::is_video_file(file.path) ? subject.videos : subject.images).push_back(std::move(file));
  }
  return subject;
}

void give_hints(Log& log, const Predicting& predicting) {
  // Larger than a phone's photograph.
  constexpr Index kLargeSide = 5000;
  const PredictionJob& subject = *predicting.subject;
  if (subject.output_kind == OutputKind::features && subject.gallery.empty()) {
    log.info("These are features. To find each image's best matches, add --gallery DIR.");
  }
  if (subject.output_kind != OutputKind::boxes) return;
  if (predicting.results->items() == 0) {
    log.info("To see boxes that the model is less sure of, add --min-score 0.05.");
  }
  const auto is_large = [](const ImageFile& file) {
    return std::max(file.size.height, file.size.width) > kLargeSide;
  };
  if (!predicting.selection.tiling && std::ranges::any_of(subject.images, is_large)) {
    log.info("To find small objects in large images, add --tile with a training image's side.");
  }
}

void conclude(Log& log, const Predicting& predicting, const OutFolder& out, double seconds) {
  const PredictionJob& subject = *predicting.subject;
  std::vector<std::string> done;
  if (!subject.images.empty()) done.push_back(counted(std::ssize(subject.images), "image"));
  if (!subject.videos.empty()) {
    done.push_back(fmt::format("{} of {}", counted(predicting.results->frames(), "frame"),
                               counted(std::ssize(subject.videos), "video")));
  }
  const Index items = predicting.results->items();
  std::string found;
  if (subject.output_kind == OutputKind::boxes) found = fmt::format(", and found {} boxes", items);
  if (subject.output_kind == OutputKind::polygons)
    found = fmt::format(", and found {} polygons", items);
  if (!subject.gallery.empty()) found = fmt::format(", against {}", subject.gallery.size());
  log.info("Predicted {} in {}{}.", fmt::join(done, " and "), clock_time(seconds), found);
  give_hints(log, predicting);
  log.info("Wrote {}, {}{}.", (out.path() / kPredictionsJson).string(), kPredictionsHdf5,
           subject.pictures ? " and pictures/" : "");
}

}  // namespace

void predict(const Job& job, const PredictOptions& options) {
  const OutFolder out(options.out);
  do_on_root(*job.world, [&] { out.expect(*out.outputs(), {}); });
  const ReadyModel model(job, options.model);
  const Selection selection = model.selection(options.search);
  if (!options.search.min_score && model.threshold()) {
    job.log->info("The least score is {}, which had the best F1 on the model's validation images.",
                  *model.threshold());
  }
  const Stopwatch watch;
  PredictionJob subject = subject_of(job, options, model);
  subject.job = hash_of_job(subject, model.recipe(), selection);

  const auto outputs = out.outputs();
  std::optional<ResultFiles> results;
  const std::string drafts = job.world->on_root([&] {
    out.expect(*out.outputs(), subject);
    results.emplace(outputs->drafts(), subject);
    return outputs->drafts().string();
  });
  const Predicting predicting{&job,     &model, selection,
                              &subject, drafts, results ? &*results : nullptr};
  if (subject.gallery.empty()) {
    predict_images(predicting);
    predict_videos(predicting);
  } else {
    match_images(predicting, gallery_cache_file(options));
  }

  const ActivityScope activity("writing the results");
  do_on_root(*job.world, [&] {
    predicting.results->finish();
    out.expect(*outputs, subject);
    if (const std::string moved = outputs->commit(); !moved.empty()) job.log->info("{}", moved);
    conclude(*job.log, predicting, out, watch.seconds());
  });
}

}  // namespace lockstep::run
