#pragma once

#include <functional>
#include <span>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/device_augmentation.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/tasks/predictor.hpp"

// What lets evaluation and prediction take the same way from an image to the model.

namespace lockstep::tasks {

/// `size_of` needs a split with annotations.
class SplitImages final : public Images {
 public:
  explicit SplitImages(const data::Split& split) : split_(&split) {}

  Index size() const override { return split_->size(); }
  io::Image image(Index index, Index reduction) const override {
    return split_->image(index, reduction);
  }
  data::ImageSize size_of(Index index) const override {
    return {split_->column("height")[index], split_->column("width")[index]};
  }
  void read_ahead(Index index) const override { split_->read_ahead(index); }

 private:
  const data::Split* split_;
};

/// "pixels" and "augmentations" of image step * chunk + position. Beyond the end it is black.
class ImagesFeed final : public data::Feed {
 public:
  /// Fills [height, width, 3].
  using Draw = std::function<void(const io::Image&, std::span<std::uint8_t>)>;

  /// `images` must outlive it.
  ImagesFeed(const Images& images, Index chunk, data::ImageSize size, Draw draw,
             const data::DeviceAugmentation& augmentation = {})
      : images_(&images),
        chunk_(chunk),
        size_(size),
        draw_(std::move(draw)),
        augmentation_(augmentation) {}

  std::vector<data::Field> fields() const override;
  void fill(Index step, Index position, data::SampleBytes out) const override;
  void read_ahead(Index step, Index position) const override;

 private:
  const Images* images_;
  Index chunk_;
  data::ImageSize size_;
  Draw draw_;
  data::DeviceAugmentation augmentation_;
};

}  // namespace lockstep::tasks
