#include "tasks/classify/objective.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "lockstep/base/error.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/graph/target_losses.hpp"

#include "tasks/augmentation_keys.hpp"
#include "tasks/classify/classes.hpp"
#include "tasks/input_keys.hpp"

namespace lockstep::tasks::classify {
namespace {

bool needs_targets(const config::Recipe& recipe) {
  return recipe.flag(kMultiLabel) || recipe.has(kClassWeights) ||
         training_options(recipe).mixing.enabled();
}

std::vector<data::Field> target_fields(Index classes, bool multi_label) {
  std::vector<data::Field> fields{{"targets", DType::f32, {classes}}};
  if (multi_label) fields.push_back({"absences", DType::f32, {classes}});
  return fields;
}

/// Empty without a dataset.
std::vector<ClassSet> training_sets(const config::Recipe& recipe, const LabelledImages& images) {
  if (images.dataset() == nullptr) return {};
  return class_sets(images.split("train"), recipe.flag(kMultiLabel));
}

/// An image is drawn for its rarest class. Those without any count as one more class.
std::vector<double> image_weights(const std::vector<ClassSet>& train, Index classes,
                                  double balance) {
  const std::vector<double> sizes = class_sizes(train, classes);
  const double without = real(std::ranges::count(train, ClassSet()));
  std::vector<double> weights;
  weights.reserve(train.size());
  for (const ClassSet& image : train) {
    double rarest = image.empty() ? without : INFINITY;
    for (const std::int32_t label : image) rarest = std::min(rarest, sizes[label]);
    weights.push_back(std::pow(rarest, -balance));
  }
  return weights;
}

/// `balanced` is scikit-learn's, or for several classes an image the `pos_weight` that PyTorch's
/// manual suggests. A class that no image has, or that all have, keeps a weight of 1.
std::vector<double> class_weights(const config::Recipe& recipe, const std::vector<ClassSet>& train,
                                  Index classes) {
  std::vector<double> weights(classes, 1);
  if (!recipe.has(kClassWeights) || train.empty()) return weights;
  const std::vector<std::string>& given = recipe.texts(kClassWeights);
  if (given != std::vector<std::string>{"balanced"}) {
    if (std::ssize(given) != classes || std::ranges::count(given, "balanced") > 0) {
      throw BadInput("{}: {} takes `balanced`, or a number for each of the dataset's {} classes.",
                     recipe.origin(kClassWeights), kClassWeights, classes);
    }
    weights = recipe.numbers(kClassWeights);
    if (std::ranges::max(weights) > 0) return weights;
    throw BadInput("{}: {} are all 0, so nothing would be learnt.", recipe.origin(kClassWeights),
                   kClassWeights);
  }
  // As the sampler draws them, so that rarity is not corrected twice.
  std::vector<double> sizes(classes);
  double all = 0;
  for (std::size_t i = 0;
       const double draws : image_weights(train, classes, recipe.number(kBalance))) {
    for (const std::int32_t label : train[i++]) sizes[label] += draws;
    all += draws;
  }
  const double used = real(classes - std::ranges::count(sizes, 0.0));
  for (Index i = 0; i < classes; ++i) {
    if (sizes[i] == 0 || sizes[i] == all) continue;
    weights[i] = (recipe.flag(kMultiLabel) ? all - sizes[i] : all / used) / sizes[i];
  }
  return weights;
}

/// A feed of images, and the sampler that it owns, which is null for noise.
struct SampledImages {
  std::unique_ptr<data::Feed> feed;
  const data::Sampler* sampler = nullptr;
};

SampledImages sampled_images(const config::Recipe& recipe, const LabelledImages& images) {
  SampledImages sampled;
  const double balance = recipe.number(kBalance);
  const auto make = [&](const data::Split& train, Index batch, std::uint64_t seed) {
    auto sampler =
        balance == 0 ? data::permutation_sampler(train.size(), batch, seed)
                     : data::weighted_sampler(
                           image_weights(training_sets(recipe, images), images.classes(), balance),
                           batch, seed);
    sampled.sampler = sampler.get();
    return sampler;
  };
  sampled.feed = images.training_feed(make, 1);
  return sampled;
}

/// The images' fields, and then `target_fields`.
class TargetFeed final : public data::Feed {
 public:
  TargetFeed(const config::Recipe& recipe, const LabelledImages& images)
      : images_(sampled_images(recipe, images)),
        dataset_(images.dataset()),
        classes_(images.classes()),
        sets_(training_sets(recipe, images)),
        weights_(class_weights(recipe, sets_, classes_)),
        options_(training_options(recipe)),
        seed_(static_cast<std::uint64_t>(recipe.integer("seed"))),
        multi_label_(recipe.flag(kMultiLabel)) {
    const double smoothing = recipe.number("loss.smoothing");
    const bool over_all = recipe.text("loss.smoothing_over") == "all";
    // Judged by itself, a class has two answers to smooth over.
    const double answers = multi_label_ ? 2 : real(classes_);
    floor_ = smoothing / std::max(1.0, over_all ? answers : answers - 1);
    peak_ = 1 - smoothing + (over_all ? floor_ : 0);
  }

  std::vector<data::Field> fields() const override {
    std::vector<data::Field> all = images_.feed->fields();
    std::ranges::move(target_fields(classes_, multi_label_), std::back_inserter(all));
    return all;
  }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    const std::size_t first = out.size() - (multi_label_ ? 2 : 1);
    images_.feed->fill(step, position, out.first(first));

    std::vector<double> shares(classes_);
    const double own = draw_mix(options_, seed_, step).own;
    for (const std::int32_t label : classes_at(step, position)) shares[label] += own;
    for (const std::int32_t label : classes_at(step, options_.mixing.partner(position))) {
      shares[label] += 1 - own;
    }
    // As in PyTorch, which divides by the labels' weights unless the targets are probabilities.
    const double divisor = multi_label_ || options_.mixing.enabled() ? 1 : mean_weight(step);
    auto* targets = reinterpret_cast<float*>(out[first].data());
    auto* absences = reinterpret_cast<float*>(out.back().data());
    for (Index i = 0; i < classes_; ++i) {
      const double share = floor_ + (peak_ - floor_) * shares[i];
      targets[i] = divisor > 0 ? static_cast<float>(share * weights_[i] / divisor) : 0;
      if (multi_label_) absences[i] = static_cast<float>(1 - share);
    }
  }

  void read_ahead(Index step, Index position) const override {
    images_.feed->read_ahead(step, position);
  }

  std::string describe(Index step, Index position) const {
    const double own = draw_mix(options_, seed_, step).own;
    const auto names = [&](Index place) { return dataset_->names_of(classes_at(step, place)); };
    if (own == 1) return names(position);
    return fmt::format("{:.0f}% {} + {:.0f}% {}", 100 * own, names(position), 100 * (1 - own),
                       names(options_.mixing.partner(position)));
  }

 private:
  ClassSet classes_at(Index step, Index position) const {
    if (sets_.empty()) return {static_cast<std::int32_t>((step + position) % classes_)};
    return sets_[images_.sampler->sample(step, position)];
  }

  /// Of the global batch's labels.
  double mean_weight(Index step) const {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(weighed_step_, step) == step) return mean_weight_;
    const Index batch = options_.mixing.batch;
    double sum = 0;
    for (Index i = 0; i < batch; ++i) sum += weights_[classes_at(step, i).front()];
    return mean_weight_ = sum / real(batch);
  }

  SampledImages images_;
  const data::Dataset* dataset_;
  Index classes_;
  std::vector<ClassSet> sets_;
  std::vector<double> weights_;
  data::TrainingOptions options_;
  std::uint64_t seed_;
  bool multi_label_;
  /// The smoothed targets of a class that an image lacks, and of one that it has.
  double floor_ = 0;
  double peak_ = 1;

  mutable std::mutex mutex_;
  mutable Index weighed_step_ = -1;
  mutable double mean_weight_ = 1;
};

}  // namespace

graph::Output loss_of(graph::Graph& graph, graph::Value logits, const config::Recipe& recipe,
                      const LabelledImages& images) {
  if (!needs_targets(recipe)) {
    return {"cross_entropy", images.cross_entropy(graph, logits, LabelledImages::labels(graph))};
  }
  const auto fields = target_fields(images.classes(), recipe.flag(kMultiLabel));
  const graph::Value targets = input_for(graph, fields.front());
  if (!recipe.flag(kMultiLabel)) {
    return {"cross_entropy", mean(graph, soft_cross_entropy(graph, logits, targets))};
  }
  const graph::Value absences = input_for(graph, fields.back());
  return {"binary_cross_entropy",
          mean(graph, binary_cross_entropy(graph, logits, targets, absences))};
}

std::unique_ptr<data::Feed> feed_of(const config::Recipe& recipe, const LabelledImages& images) {
  if (needs_targets(recipe)) return std::make_unique<TargetFeed>(recipe, images);
  return sampled_images(recipe, images).feed;
}

std::vector<std::string> notes_on_weights(const config::Recipe& recipe,
                                          const LabelledImages& images) {
  constexpr Index kMostShown = 20;
  if (!recipe.has(kClassWeights) || images.dataset() == nullptr) return {};
  const auto weights = class_weights(recipe, training_sets(recipe, images), images.classes());
  std::string note = "Class weights:";
  for (Index i = 0; i < std::min(images.classes(), kMostShown); ++i) {
    note += fmt::format("{} {} {:.3g}", i == 0 ? "" : ",", images.dataset()->class_names()[i],
                        weights[i]);
  }
  return {note + (images.classes() > kMostShown ? ", and more." : ".")};
}

std::string describe_targets(const data::Feed& feed, Index step, Index position) {
  const auto* targets = dynamic_cast<const TargetFeed*>(&feed);
  return targets == nullptr ? "" : targets->describe(step, position);
}

}  // namespace lockstep::tasks::classify
