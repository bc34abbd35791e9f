#include "tasks/images.hpp"

#include <algorithm>
#include <cstring>

namespace lockstep::tasks {

std::vector<data::Field> ImagesFeed::fields() const {
  return {{"pixels", DType::u8, {size_.height, size_.width, io::kChannels}},
          {"augmentations", DType::i32, {data::kAugmentationLength}}};
}

void ImagesFeed::fill(Index step, Index position, data::SampleBytes out) const {
  if (const Index sample = step * chunk_ + position; sample < images_->size()) {
    draw_(images_->image(sample, 1),
          {reinterpret_cast<std::uint8_t*>(out[0].data()), out[0].size()});
  } else {
    std::ranges::fill(out[0], std::byte{});
  }
  std::memcpy(out[1].data(), &augmentation_, sizeof(augmentation_));
}

void ImagesFeed::read_ahead(Index step, Index position) const {
  images_->read_ahead(std::min(step * chunk_ + position, images_->size() - 1));
}

}  // namespace lockstep::tasks
