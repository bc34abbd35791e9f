#include "tasks/text/inputs.hpp"

#include <algorithm>

#include "lockstep/data/device_augmentation.hpp"
#include "lockstep/data/image/draw.hpp"
#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/noise.hpp"
#include "lockstep/data/sampler.hpp"

#include "tasks/input_keys.hpp"

namespace lockstep::tasks::text {
namespace {

/// The fields' places.
constexpr std::size_t kPixels = 0;
constexpr std::size_t kAugmentations = 1;
constexpr std::size_t kMarks = 2;
constexpr std::size_t kThresholds = 3;

std::vector<data::Field> image_fields(ImageSize size) {
  return {{"pixels", DType::u8, {size.height, size.width, io::kChannels}},
          {"augmentations", DType::i32, {data::kAugmentationLength}}};
}

std::vector<data::Field> training_fields(ImageSize size) {
  std::vector<data::Field> fields = image_fields(size);
  fields.push_back({"marks", DType::u8, {size.height, size.width, 1}});
  fields.push_back({"thresholds", DType::f32, {size.height, size.width, 1}});
  return fields;
}

template <class T>
std::span<T> as(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

data::Rectangle all_of(ImageSize size) {
  return {{0, size.height}, {0, size.width}};
}

/// Once the pixels are drawn. The device has nothing left to augment.
void finish_image(data::SampleBytes out, const Options& options) {
  std::ranges::fill(out[kAugmentations], std::byte{});
  for (std::size_t i = 0; options.bgr && i < out[kPixels].size(); i += io::kChannels) {
    std::swap(out[kPixels][i], out[kPixels][i + 2]);
  }
}

std::vector<Region> draw_noise(const data::Canvas& canvas, Random& random) {
  constexpr std::size_t kWords = 8;
  data::fill_with_noise(canvas.pixels, random);
  std::vector<Region> words(kWords);
  for (Region& word : words) {
    const double x = random.uniform() * static_cast<double>(canvas.size.width);
    const double y = random.uniform() * static_cast<double>(canvas.size.height);
    word.polygon = {{x - 40, y - 12}, {x + 40, y - 12}, {x + 40, y + 12}, {x - 40, y + 12}};
  }
  return words;
}

class TrainingFeed final : public data::Feed {
 public:
  TrainingFeed(const data::Split* split, const Options& options)
      : split_(split), options_(&options) {
    if (split == nullptr) return;
    sampler_ = data::permutation_sampler(split->size(), options.batch, options.seed);
  }

  std::vector<data::Field> fields() const override {
    return training_fields(options_->augment.size);
  }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    const data::Canvas canvas{as<std::uint8_t>(out[kPixels]), options_->augment.size};
    Random random(options_->seed, step, position, "text framing");
    std::vector<Region> regions = split_ == nullptr
                                      ? draw_noise(canvas, random)
                                      : draw(sampler_->sample(step, position), canvas, random);
    finish_image(out, *options_);
    const data::Timed timed("targets");
    draw_targets(std::move(regions), options_->targets,
                 {canvas.size, as<std::uint8_t>(out[kMarks]), as<float>(out[kThresholds])});
  }

  void read_ahead(Index step, Index position) const override {
    if (split_ != nullptr) split_->read_ahead(sampler_->sample(step, position));
  }

 private:
  std::vector<Region> draw(Index sample, const data::Canvas& canvas, Random& random) const {
    const data::Timed timed("framing");
    const data::Annotation annotation = split_->annotation(sample);
    const ImageSize source{annotation.height, annotation.width};
    auto [map, drawn, regions] =
        draw_framing(source, regions_of(annotation), options_->augment, random);
    data::draw(*split_, sample, source, map, drawn, canvas);
    return std::move(regions);
  }

  const data::Split* split_;
  const Options* options_;
  std::unique_ptr<data::Sampler> sampler_;
};

class EvaluationFeed final : public data::Feed {
 public:
  EvaluationFeed(const Images& images, const std::vector<Index>& samples, const Options& options)
      : images_(&images), samples_(&samples), options_(&options) {}

  std::vector<data::Field> fields() const override {
    return image_fields(options_->sizes.largest());
  }

  std::vector<data::Field> fields_at(Index step) const override {
    return image_fields(options_->sizes.apply(images_->size_of(samples_->at(step))));
  }

  void fill(Index step, Index /*position*/, data::SampleBytes out) const override {
    const Index sample = samples_->at(step);
    const ImageSize source = images_->size_of(sample);
    const ImageSize size = options_->sizes.apply(source);
    const data::Warp how{all_of(source), all_of(size)};
    // Up to the cap, the pixels are those that the peers would see.
    const Index reduction = options_->sizes.caps(source) ? useful_reduction(how) : 1;
    warp(images_->image(sample, reduction), source, how, {as<std::uint8_t>(out[kPixels]), size});
    finish_image(out, *options_);
  }

  void read_ahead(Index step, Index /*position*/) const override {
    images_->read_ahead(samples_->at(step));
  }

 private:
  const Images* images_;
  const std::vector<Index>* samples_;
  const Options* options_;
};

}  // namespace

graph::Value image_input(graph::Graph& graph, ImageSize size, const Options& options) {
  const std::vector<data::Field> fields = image_fields(size);
  const graph::Value pixels = input_for(graph, fields[kPixels]);
  return nn::prepare_images(graph, pixels, input_for(graph, fields[kAugmentations]),
                            options.statistics);
}

Maps with_targets(graph::Graph& graph, const Logits& logits, ImageSize size) {
  const std::vector<data::Field> fields = training_fields(size);
  return {logits.probability, logits.threshold, input_for(graph, fields[kMarks]),
          input_for(graph, fields[kThresholds])};
}

std::vector<ImageSize> image_sizes(const Images& images) {
  std::vector<ImageSize> sizes(images.size());
  for (Index i = 0; i < images.size(); ++i) sizes[i] = images.size_of(i);
  return sizes;
}

std::unique_ptr<data::Feed> training_feed(const data::Split* split, const Options& options) {
  return std::make_unique<TrainingFeed>(split, options);
}

std::unique_ptr<data::Feed> evaluation_feed(const Images& images, const std::vector<Index>& samples,
                                            const Options& options) {
  return std::make_unique<EvaluationFeed>(images, samples, options);
}

}  // namespace lockstep::tasks::text
