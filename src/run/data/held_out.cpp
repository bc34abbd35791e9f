#include "lockstep/run/data/held_out.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/run/model/exported_images.hpp"

namespace lockstep::run {
namespace {

/// The images of a run's final test.
data::Dataset scoring_test_apart(const data::Dataset& packed, Log& log) {
  if (!packed.has("test")) return packed.scoring("test");
  const data::Dataset apart = packed.with_independent_test();
  if (!apart.has("test")) {
    throw BadInput("All images of test are in val too. To score val, add --set eval.split=val.");
  }
  if (const Index shared = packed.split("test").size() - apart.split("test").size(); shared > 0) {
    log.info("Test images that are in val too, and so left out: {}.", shared);
  }
  return apart.scoring("test");
}

}  // namespace

data::Dataset for_training(const data::Dataset& packed, const config::Recipe& recipe, Log& log,
                           const std::string& resumed_hash) {
  const std::string& split = recipe.text("eval.split");
  if (recipe.flag("data.keep_overlap") || resumed_hash == packed.hash()) {
    return packed.scoring(split);
  }
  const data::Dataset dataset = packed.without_overlap();
  if (dataset.hash() != packed.hash()) {
    log.info(
        "Training images that are held out too, and so left out of training: {}. With "
        "data.keep_overlap=true they are trained on, and the scores say so.",
        packed.split("train").size() - dataset.split("train").size());
  }
  return dataset.scoring(split);
}

data::Dataset for_evaluation(const data::Dataset& packed, const config::Recipe& recipe, Log& log) {
  // A recipe's own eval.split is about the dataset that it trains on.
  const bool named = recipe.origin("eval.split") == "--set";
  if (!named && packed.val_is_drawn() && packed.has("test") &&
      packed.split("test").most_objects() > 0) {
    log.info(
        "The dataset has no val of its own, so test is scored. With --set eval.split=val, what "
        "training holds out of train is.");
    return scoring_test_apart(packed, log);
  }
  if (named && recipe.text("eval.split") == "test") return scoring_test_apart(packed, log);
  if (named || !packed.unsplit()) return packed.scoring(recipe.text("eval.split"));
  log.info(
      "The dataset has no splits, so all of it is scored. With --set eval.split=val, only what "
      "training holds out of it is.");
  return packed.scoring("all");
}

store::TrainingImages training_images_of(const store::Checkpoint& checkpoint,
                                         const data::Dataset& dataset) {
  if (checkpoint.training_images.recorded()) return checkpoint.training_images;
  const data::Dataset packed(dataset.path());
  if (packed.hash() != checkpoint.environment.dataset_hash || !packed.has("train")) {
    return checkpoint.training_images;
  }
  return with_images_of(packed.split("train"), {});
}

store::TrainingImages training_images_of(const Weights& weights, const data::Dataset& dataset) {
  return weights.run ? training_images_of(*weights.run, dataset) : recorded_images(weights);
}

store::TrainingImages with_images_of(const data::Split& train, store::TrainingImages known) {
  std::vector<std::uint64_t>& all = known.checksums;
  std::ranges::copy(train.checksums(), std::back_inserter(all));
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return known;
}

store::Scored scored_images(const data::Dataset& dataset, const store::TrainingImages& known) {
  store::Scored scored{dataset.scored_name()};
  if (dataset.tests_training_identities() && scored.split == "test") {
    scored.split += " of training identities";
  }
  for (const data::Split& split : dataset.scored()) {
    scored.images += split.size();
    scored.trained_on += std::ranges::count_if(split.checksums(), [&](std::uint64_t image) {
      return std::ranges::binary_search(known.checksums, image);
    });
  }
  if (scored.trained_on == 0 && !known.complete) scored.trained_on = store::Scored::kUnknown;
  return scored;
}

void warn_of_training_images(const store::Scored& scored, Log& log) {
  if (scored.trained_on == store::Scored::kUnknown) {
    log.warn(
        "This model comes from Lockstep 0.1.0, or from an export that does not record its training "
        "images. Some of those that are scored may be among them.");
  } else if (!scored.held_out()) {
    log.warn("The scores on {} do not tell how the model does on new images.", to_string(scored));
  }
}

}  // namespace lockstep::run
