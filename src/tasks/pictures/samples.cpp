#include "tasks/pictures/samples.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/data/device_augmentation.hpp"

namespace lockstep::tasks::pictures {
namespace {

io::Image augmented(const Tensor& pixels, const data::DeviceAugmentation& augmentation,
                    const nn::PixelStatistics& statistics) {
  constexpr Index kChannels = io::kChannels;
  const Index height = pixels.shape[0];
  const Index width = pixels.shape[1];
  io::Image image{height, width, std::vector<std::uint8_t>(pixels.bytes.size())};
  const auto within = [](Index at, Index first, Index count) {
    return at >= first && at < first + count;
  };
  for (Index y = 0; y < height; ++y) {
    for (Index x = 0; x < width; ++x) {
      const Index row = y + augmentation.shift_y;
      const Index column = (augmentation.flip != 0 ? width - 1 - x : x) + augmentation.shift_x;
      std::uint8_t* out = &image.pixels[(y * width + x) * kChannels];
      if (within(y, augmentation.erase_top, augmentation.erase_height) &&
          within(x, augmentation.erase_left, augmentation.erase_width)) {
        std::ranges::transform(statistics.mean, out, [](float mean) {
          return static_cast<std::uint8_t>(std::clamp(std::lround(255 * mean), 0L, 255L));
        });
      } else if (within(row, 0, height) && within(column, 0, width)) {
        std::copy_n(&pixels.as<std::uint8_t>()[(row * width + column) * kChannels], kChannels, out);
      }
    }
  }
  return image;
}

}  // namespace

Sample sample_of(const data::Feed& feed, Index step, Index position,
                 const nn::PixelStatistics& statistics) {
  Sample sample;
  std::vector<std::span<std::byte>> bytes;
  for (const data::Field& field : feed.fields_at(step)) {
    Tensor& tensor = sample.fields[field.name] = Tensor::zeros(field.dtype, field.shape);
    bytes.emplace_back(tensor.bytes);
  }
  feed.fill(step, position, bytes);
  sample.image =
      augmented(sample.fields.at("pixels"),
                sample.fields.at("augmentations").as<data::DeviceAugmentation>()[0], statistics);
  return sample;
}

}  // namespace lockstep::tasks::pictures
