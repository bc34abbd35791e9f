#include "tasks/detect/rfdetr/feed.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/base/numbers.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/data/image/draw.hpp"
#include "lockstep/data/sampler.hpp"

#include "tasks/detect/inputs.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

/// The authors bring the short side to 400, 500 or 600, and then cut 384 to 600 from each side.
/// This is that crop in the image's own pixels, so that the image is resized only once.
data::Rectangle draw_crop(data::ImageSize image, Random& random) {
  const double short_side = 400 + 100 * real(random.below(3));
  const double pixel = real(std::min(image.height, image.width)) / short_side;
  const auto cut = [&](Index side) {
    const double wanted = random.uniform(384 * pixel, std::min(real(side), 600 * pixel));
    const Index length = std::clamp<Index>(std::lround(wanted), 1, side);
    const Index start = random.below(side - length + 1);
    return Range{start, start + length};
  };
  return {cut(image.height), cut(image.width)};
}

/// In fractions of `shown`, and cut to it.
std::vector<Truth> truths_within(const data::Annotation& annotation, const data::Rectangle& shown,
                                 bool flip) {
  const auto within = [](double fraction, Index side, Range part) {
    return std::clamp((fraction * real(side) - real(part.begin)) / real(part.size()), 0.0, 1.0);
  };
  std::vector<Truth> truths;
  for (const Truth& whole : truths_of(annotation)) {
    const double left = within(whole.left, annotation.width, shown.columns);
    const double right = within(whole.right, annotation.width, shown.columns);
    const double top = within(whole.top, annotation.height, shown.rows);
    const double bottom = within(whole.bottom, annotation.height, shown.rows);
    if (right <= left || bottom <= top) continue;
    truths.push_back({flip ? 1 - right : left, top, flip ? 1 - left : right, bottom, whole.label});
  }
  return truths;
}

class CroppingFeed final : public data::Feed {
 public:
  CroppingFeed(const data::Split& train, Augmentation how, Index batch, Index capacity)
      : train_(&train),
        how_(std::move(how)),
        sampler_(data::permutation_sampler(train.size(), batch, how_.seed)),
        capacity_(capacity) {}

  std::vector<data::Field> fields() const override {
    return sample_fields(how_.sizes.back(), capacity_);
  }

  std::vector<data::Field> fields_at(Index step) const override {
    return sample_fields(how_.sizes[how_.size_at(step)], capacity_);
  }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    const Index sample = sampler_->sample(step, position);
    const data::Annotation annotation = train_->annotation(sample);
    const data::ImageSize image{annotation.height, annotation.width};
    const data::ImageSize size = how_.sizes[how_.size_at(step)];
    Random random(how_.seed, step, position, "flip and crop");
    data::Warp warp{.source = {{0, image.height}, {0, image.width}},
                    .target = {{0, size.height}, {0, size.width}},
                    .flip = random.chance(how_.flip),
                    .filter = how_.filter};
    if (random.chance(how_.crop)) warp.source = draw_crop(image, random);
    data::draw(*train_, sample, image, warp, {pixels_of(out), size});
    write_truths(truths_within(annotation, warp.source, warp.flip), out);
  }

  void read_ahead(Index step, Index position) const override {
    train_->read_ahead(sampler_->sample(step, position));
  }

 private:
  const data::Split* train_;
  Augmentation how_;
  std::unique_ptr<data::Sampler> sampler_;
  Index capacity_;
};

}  // namespace

Index Augmentation::size_at(Index step) const {
  return Random(seed, step, 0, "size").below(std::ssize(sizes));
}

std::unique_ptr<data::Feed> training_feed(const data::Split& train, const Augmentation& how,
                                          Index batch, Index capacity) {
  return std::make_unique<CroppingFeed>(train, how, batch, capacity);
}

}  // namespace lockstep::tasks::detect::rfdetr
