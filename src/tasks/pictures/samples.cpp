#include "tasks/pictures/samples.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/data/view.hpp"

namespace lockstep::tasks::pictures {
namespace {

io::Image viewed(const Tensor& pixels, const data::View& view,
                 const data::PixelStatistics& statistics) {
  constexpr Index kChannels = io::kChannels;
  const Index height = pixels.shape[0];
  const Index width = pixels.shape[1];
  io::Image image{height, width, std::vector<std::uint8_t>(pixels.bytes.size())};
  const auto within = [](Index at, Index first, Index count) {
    return at >= first && at < first + count;
  };
  for (Index y = 0; y < height; ++y) {
    for (Index x = 0; x < width; ++x) {
      const Index row = y + view.shift_y;
      const Index column = (view.flip != 0 ? width - 1 - x : x) + view.shift_x;
      std::uint8_t* out = &image.pixels[(y * width + x) * kChannels];
      if (within(y, view.erase_top, view.erase_height) &&
          within(x, view.erase_left, view.erase_width)) {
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
                 const data::PixelStatistics& statistics) {
  Sample sample;
  std::vector<std::span<std::byte>> bytes;
  for (const data::Field& field : feed.fields_at(step)) {
    Tensor& tensor = sample.fields[field.name] = Tensor::zeros(field.dtype, field.shape);
    bytes.emplace_back(tensor.bytes);
  }
  feed.fill(step, position, bytes);
  sample.image =
      viewed(sample.fields.at("pixels"), sample.fields.at("views").as<data::View>()[0], statistics);
  return sample;
}

}  // namespace lockstep::tasks::pictures
