#include "tasks/detect/ppyolo/feed.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/numbers.hpp"
#include "lockstep/data/augmentation.hpp"
#include "lockstep/data/image/draw.hpp"
#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/sampler.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

/// One of the images of a sample. They are laid over each other at their top left corners.
struct Layer {
  Index sample = 0;
  double share = 1;
  data::ImageSize size;
};

/// Every draw of a sample.
struct Composition {
  std::vector<Layer> layers;
  Framing framing;
  bool flip = false;
  std::vector<Adjustment> adjustments;
  /// Whether colours change after expanding, and so in the fill too.
  bool adjusts_fill = false;
};

Range moved(Range range, Index by) {
  return {range.begin + by, range.end + by};
}

/// Where the picture lands on the canvas.
data::Rectangle place_on(const data::Rectangle& canvas, const Composition& sample) {
  const data::Rectangle& window = sample.framing.window();
  const data::Rectangle& shown = sample.framing.shown();
  const data::Rectangle around{moved(window.rows, -shown.rows.begin),
                               moved(window.columns, -shown.columns.begin)};
  return data::covered_by({shown.rows.size(), shown.columns.size()},
                          {.source = around, .target = canvas, .flip = sample.flip});
}

class MixingFeed final : public data::Feed {
 public:
  MixingFeed(const data::Split& train, const Augmentation& how, Index batch, Index capacity)
      : train_(&train),
        how_(how),
        sampler_(data::permutation_sampler(std::ssize(how.images), batch, how.seed)),
        steps_per_epoch_(std::max<Index>(1, std::ssize(how.images) / batch)),
        capacity_(capacity) {}

  std::vector<data::Field> fields() const override {
    return sample_fields(how_.sizes.back(), capacity_);
  }

  std::vector<data::Field> fields_at(Index step) const override {
    return sample_fields(how_.sizes[how_.size_at(step)], capacity_);
  }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    const Composition sample = compose(step, position);
    const Index filter = Random(how_.seed, step, 0, "filter").below(std::ssize(how_.filters));
    paint(sample, how_.filters[filter], {pixels_of(out), how_.sizes[how_.size_at(step)]});
    write_truths(sample.framing.truths(sample.flip), out);
  }

  void read_ahead(Index step, Index position) const override {
    for (const Layer& layer : draw_layers(step, position)) train_->read_ahead(layer.sample);
  }

 private:
  std::vector<Layer> draw_layers(Index step, Index position) const {
    const Index first = how_.images[sampler_->sample(step, position)];
    const bool ended = how_.mixup_epochs && step / steps_per_epoch_ >= *how_.mixup_epochs;
    if (!how_.has(Transform::mixup) || ended) return {{first}};
    Random random(how_.seed, step, position, "mixup");
    const Index second = how_.images[random.below(std::ssize(how_.images))];
    const double share = data::draw_beta(how_.mixup_alpha, how_.mixup_beta, random);
    if (share <= 0 || share >= 1) return {{share >= 1 ? first : second}};
    return {{first, share}, {second, 1 - share}};
  }

  /// Also fills in the layers' sizes.
  Framing overlay(std::vector<Layer>& layers) const {
    data::ImageSize picture;
    std::vector<Truth> truths;
    for (Layer& layer : layers) {
      const data::Annotation annotation = train_->annotation(layer.sample);
      layer.size = {annotation.height, annotation.width};
      picture = {std::max(picture.height, annotation.height),
                 std::max(picture.width, annotation.width)};
      const auto width = static_cast<double>(annotation.width);
      const auto height = static_cast<double>(annotation.height);
      for (const Truth& box : truths_of(annotation)) {
        truths.push_back({box.left * width, box.top * height, box.right * width,
                          box.bottom * height, box.label, layer.share});
      }
    }
    return {picture, std::move(truths)};
  }

  /// Expanding and cropping know no left or right, so a flip may as well come last.
  Composition compose(Index step, Index position) const {
    const data::Timed timed("expand and crop");
    std::vector<Layer> layers = draw_layers(step, position);
    Framing framing = overlay(layers);
    Composition sample{std::move(layers), std::move(framing)};
    bool expanded = false;
    for (const Transform transform : how_.transforms) {
      if (transform == Transform::distort) {
        Random random(how_.seed, step, position, "distort");
        sample.adjustments = draw_adjustments(how_.distortion, random);
        sample.adjusts_fill = expanded;
      } else if (transform == Transform::expand) {
        Random random(how_.seed, step, position, "expand");
        sample.framing.expand(how_.expansion, random);
        expanded = true;
      } else if (transform == Transform::crop) {
        Random random(how_.seed, step, position, "crop");
        sample.framing.crop(how_.cropping, random);
      } else if (transform == Transform::flip) {
        sample.flip = Random(how_.seed, step, position, "flip").chance(how_.flip);
      }
    }
    return sample;
  }

  void draw(const Layer& layer, const data::Warp& how, const data::Canvas& canvas) const {
    data::draw(*train_, layer.sample, layer.size, how, canvas);
  }

  void paint(const Composition& sample, data::Filter filter, const data::Canvas& canvas) const {
    const data::Rectangle whole{{0, canvas.size.height}, {0, canvas.size.width}};
    const data::Warp how{sample.framing.shown(), place_on(whole, sample), sample.flip, filter,
                         data::Colour{}};
    data::paint_around(canvas, whole, how.target, how_.fill);
    draw(sample.layers.front(), how, canvas);
    if (sample.layers.size() > 1) {
      const data::Timed timed("mixup");
      std::vector<std::uint8_t> other(canvas.pixels.begin(), canvas.pixels.end());
      draw(sample.layers.back(), how, {other, canvas.size});
      blend(canvas.pixels, other, sample.layers.front().share);
    }
    const data::Timed timed("distort");
    adjust(sample.adjustments, how_.distortion.model, canvas,
           sample.adjusts_fill ? whole : how.target);
  }

  const data::Split* train_;
  Augmentation how_;
  std::unique_ptr<data::Sampler> sampler_;
  Index steps_per_epoch_;
  Index capacity_;
};

}  // namespace

bool Augmentation::has(Transform transform) const {
  return std::ranges::count(transforms, transform) != 0;
}

Index Augmentation::size_at(Index step) const {
  return Random(seed, step, 0, "size").below(std::ssize(sizes));
}

std::vector<Index> chosen_images(const data::Split& train, double background, std::uint64_t seed) {
  const std::span<const std::int32_t> objects = train.column("objects");
  std::vector<Index> chosen;
  std::vector<Index> empty;
  for (Index i = 0; i < train.size(); ++i) (objects[i] > 0 ? chosen : empty).push_back(i);
  const double room = background < 1 ? real(std::ssize(chosen)) * background / (1 - background)
                                     : real(std::ssize(empty));
  Random random(seed, 0, 0, "background");
  for (Index taken = 1; real(taken) <= room && !empty.empty(); ++taken) {
    std::swap(empty[random.below(std::ssize(empty))], empty.back());
    chosen.push_back(empty.back());
    empty.pop_back();
  }
  std::ranges::sort(chosen);
  return chosen;
}

std::unique_ptr<data::Feed> training_feed(const data::Split& train, const Augmentation& how,
                                          Index batch, Index capacity) {
  return std::make_unique<MixingFeed>(train, how, batch, capacity);
}

}  // namespace lockstep::tasks::detect::ppyolo
