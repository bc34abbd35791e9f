#include "lockstep/tasks/labelled_images.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/prepare_images.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/augmentation_keys.hpp"
#include "tasks/images.hpp"
#include "tasks/input_keys.hpp"
#include "tasks/pictures/samples.hpp"

namespace lockstep::tasks {
namespace {

/// Images as the model gets them. With `twice`, each is kept until it is asked for again.
class InputImages final : public Images {
 public:
  InputImages(const Images& images, const data::EvaluationOptions& options, bool twice)
      : images_(&images), options_(&options), kept_(twice ? images.size() : 0) {}

  Index size() const override { return images_->size(); }
  data::ImageSize size_of(Index /*index*/) const override { return options_->size; }

  io::Image image(Index index, Index /*reduction*/) const override {
    if (!kept_.empty() && !kept_[index].pixels.empty()) return std::exchange(kept_[index], {});
    const auto [height, width] = options_->size;
    io::Image input{height, width, std::vector<std::uint8_t>(height * width * io::kChannels)};
    draw_for_evaluation(images_->image(index, 1), *options_, input.pixels);
    if (!kept_.empty()) kept_[index] = input;
    return input;
  }

 private:
  const Images* images_;
  const data::EvaluationOptions* options_;
  mutable std::vector<io::Image> kept_;
};

}  // namespace

std::vector<config::Key> LabelledImages::keys(const Defaults& defaults) {
  using config::number;
  using config::text;
  std::vector<config::Key> keys{
      config::integers("image.size", defaults.size, "Height and width of the model's input.")
          .of_length(2)
          .between(1, kLargestSide),
      config::integers(
          "image.test_size", config::kOptional,
          "Height and width of the input in evaluation, if they differ from training's.")
          .of_length(2)
          .between(1, kLargestSide),
      config::integers("image.test_crop_from", config::kOptional,
                       "Evaluate on the centre of the image stretched to this height and width.")
          .of_length(2)
          .between(1, kLargestSide)
          .instead_of("image.crop_fraction"),
      text("image.interpolation", defaults.interpolation, "How images are resized, as by Pillow.")
          .one_of({"bilinear", "bicubic"}),
      number("image.crop_fraction", config::kOptional,
             "Evaluate on this central part of the image, in proportion, instead of stretching it.")
          .between(0.1, 1)
          .instead_of("image.test_crop_from"),
      nn::backbone_key("resnet50"),
      number("loss.smoothing", "0", "Label smoothing of the cross-entropy.").at_least(0).below(1),
      text("loss.smoothing_over", defaults.smoothing_over,
           "The classes that share the smoothing: all, as in PyTorch, or the others, as in "
           "fast-reid.")
          .one_of({"all", "others"}),
  };
  if (defaults.smoothing_over.empty()) {
    std::erase_if(keys, [](const config::Key& key) { return key.name.starts_with("loss."); });
  }
  std::ranges::move(statistics_keys(kImageNetMean, kImageNetStd), std::back_inserter(keys));
  std::ranges::move(augmentation_keys(), std::back_inserter(keys));
  return keys;
}

std::vector<config::Dependence> LabelledImages::dependences(const config::Conditions& when) {
  return {
      {{"augment.auto_form", "augment.auto_decay_steps"}, when.positive({"augment.auto"})},
      {{"augment.crop_from", "augment.crop_area", "augment.crop_ratio"},
       when.is("augment.resized_crop", {"true"})},
      {{"augment.rand_deviation", "augment.rand_operations"},
       when.given({"augment.rand_magnitude"})},
      {{"augment.pad_mode"}, when.positive({"augment.pad"})},
      {{"augment.brightness", "augment.contrast", "augment.saturation", "augment.hue"},
       when.positive({"augment.jitter"})},
      {{"augment.mix_form"}, when.positive({"augment.mix"})},
      {{"augment.erase_area", "augment.erase_form", "augment.erase_value"},
       when.positive({"augment.erase"})},
  };
}

LabelledImages::LabelledImages(const config::Recipe& recipe, const Problem& problem)
    : recipe_(&recipe),
      problem_(problem),
      options_(training_options(recipe)),
      backbone_(nn::make_backbone(recipe)) {}

const data::Split& LabelledImages::split(const std::string& name) const {
  if (problem_.dataset == nullptr) throw BadInput("this needs a dataset; give --data");
  return problem_.dataset->split(name);
}

graph::Value LabelledImages::images(graph::Graph& graph) const {
  std::map<std::string, graph::Value> inputs;
  for (const data::Field& field :
       data::image_fields(graph.training() ? options_.size : test_size())) {
    if (field.name != "labels") inputs[field.name] = input_for(graph, field);
  }
  return nn::prepare_images(graph, inputs.at("pixels"), inputs.at("augmentations"),
                            pixel_statistics(*recipe_));
}

graph::Value LabelledImages::pooled_features(const nn::Scope& backbone) const {
  return backbone_->embed(backbone, images(backbone.graph()));
}

graph::Value LabelledImages::labels(graph::Graph& graph) {
  return graph.input("labels", {DType::i32, {graph.batch()}});
}

graph::Value LabelledImages::cross_entropy(graph::Graph& graph, graph::Value logits,
                                           graph::Value labels) const {
  const auto smoothing = recipe_->text("loss.smoothing_over") == "all"
                             ? graph::Smoothing::all_classes
                             : graph::Smoothing::other_classes;
  const auto epsilon = static_cast<float>(recipe_->number("loss.smoothing"));
  return mean(graph, graph::cross_entropy(graph, logits, labels, epsilon, smoothing));
}

std::unique_ptr<data::Feed> LabelledImages::training_feed(const MakeSampler& sampler,
                                                          Index per_label) const {
  const auto seed = static_cast<std::uint64_t>(recipe_->integer("seed"));
  if (problem_.dataset == nullptr) {
    return std::make_unique<data::NoiseFeed>(options_.size, classes(), per_label, seed);
  }
  const data::Split& train = split("train");
  return std::make_unique<data::TrainingFeed>(
      train, sampler(train, recipe_->integer("batch"), seed), options_, seed);
}

std::unique_ptr<data::Feed> LabelledImages::shuffled_feed() const {
  const auto sampler = [](const data::Split& train, Index batch, std::uint64_t seed) {
    return data::permutation_sampler(train.size(), batch, seed);
  };
  return training_feed(sampler, 1);
}

data::ImageSize LabelledImages::test_size() const {
  return image_size(*recipe_, "image.test_size").value_or(options_.size);
}

data::EvaluationOptions LabelledImages::evaluation_options(bool mirrored) const {
  data::EvaluationOptions options{.size = test_size(),
                                  .interpolation = options_.interpolation,
                                  .crop_from = image_size(*recipe_, "image.test_crop_from"),
                                  .mirrored = mirrored};
  if (recipe_->has("image.crop_fraction")) {
    options.crop_fraction = recipe_->number("image.crop_fraction");
  }
  return options;
}

data::EvaluationFeed LabelledImages::evaluation_feed(const data::Split& split,
                                                     bool mirrored) const {
  return {split, ChunkShape{}.samples, evaluation_options(mirrored)};
}

std::vector<Prediction> LabelledImages::predict(const Evaluator& evaluator, const Images& images,
                                                const std::string& output, bool with_mirror) const {
  const data::EvaluationOptions options = evaluation_options(false);
  check(options);
  const InputImages inputs(images, options, with_mirror);
  const auto feed = [&](int flip) {
    const auto copy = [](const io::Image& input, std::span<std::uint8_t> pixels) {
      std::ranges::copy(input.pixels, pixels.begin());
    };
    return ImagesFeed(inputs, ChunkShape{}.samples, options.size, copy, {.flip = flip});
  };
  std::vector<Prediction> all(images.size());
  evaluator.predict_here(feed(0), images.size(), output,
                         [&](Index image, std::span<const float> row) {
                           all[image].values.assign(row.begin(), row.end());
                         });
  if (!with_mirror) return all;
  evaluator.predict_here(
      feed(1), images.size(), output, [&](Index image, std::span<const float> row) {
        std::vector<float>& own = all[image].values;
        std::ranges::transform(own, row, own.begin(), [](float a, float b) { return (a + b) / 2; });
      });
  return all;
}

Picture LabelledImages::training_picture(const data::Feed& feed, Index step, Index position) const {
  constexpr Index kSide = 256;
  auto [fields, image] = pictures::sample_of(feed, step, position, pixel_statistics(*recipe_));
  return {pictures::plain(pictures::scene_of(std::move(image), kSide)),
          dataset()->class_names().at(fields.at("labels").as<std::int32_t>()[0])};
}

}  // namespace lockstep::tasks
