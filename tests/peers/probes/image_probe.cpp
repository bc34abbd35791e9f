// Lets test_images.py see what the data part computes. Images go to standard output as PPM.
//
//   decode   FILE
//   resize   FILE bilinear|bicubic HEIGHT WIDTH TOP BOTTOM LEFT RIGHT
//   evaluate DATASET CACHE SIZE FRACTION     the training split's images, one below the other
//   draws    HEIGHT WIDTH COUNT              lines of crop and erased top, left, height and width
//   mixes    HEIGHT WIDTH COUNT MIXUP CUTMIX PROBABILITY SHARE    lines of own share and box

#include <cstdio>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/data/image_feeds.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/data/pack.hpp"

namespace lockstep::data {
namespace {

using Arguments = std::vector<std::string>;

void print_image(ImageSize size, std::span<const std::uint8_t> pixels) {
  fmt::print("P6\n{} {}\n255\n", size.width, size.height);
  if (std::fwrite(pixels.data(), pixels.size(), 1, stdout) != 1) throw Failure("cannot write");
}

void run(const Arguments& args) {
  const auto number = [&](std::size_t i) -> Index { return std::stoll(args.at(i)); };
  const auto read = [&] { return io::decode_image(io::read_image_bytes(args.at(1)), args.at(1)); };
  if (args.at(0) == "decode") {
    const io::Image image = read();
    print_image({image.height, image.width}, image.pixels);
  } else if (args[0] == "resize") {
    const Resampling how{{number(3), number(4)},
                         args[2] == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear,
                         Rectangle{{number(5), number(6)}, {number(7), number(8)}}};
    std::vector<std::uint8_t> pixels(number(3) * number(4) * io::kChannels);
    resample(read(), how, pixels);
    print_image(how.size, pixels);
  } else if (args[0] == "evaluate") {
    const Dataset dataset(find_or_pack(args.at(1), args.at(2)));
    const Index count = dataset.split("train").size();
    const EvaluationFeed feed(
        dataset.split("train"), count,
        {{number(3), number(3)}, Interpolation::bilinear, std::stod(args.at(4))});
    Loader loader(feed, {0, count}, {0, 1}, 1);
    print_image({count * number(3), number(3)}, loader.next().at("pixels").as<std::uint8_t>());
  } else if (args[0] == "mixes") {
    const auto real = [&](std::size_t i) { return std::stod(args.at(i)); };
    const TrainingOptions options{.size = {number(1), number(2)},
                                  .mixing = {real(4), real(5), real(6), real(7)}};
    for (Index step = 0; step < number(3); ++step) {
      const BatchMix mix = draw_mix(options, 0, step);
      const auto [rows, columns] = mix.box.value_or(Rectangle{});
      fmt::print("{} {} {} {} {}\n", mix.own, rows.begin, rows.end, columns.begin, columns.end);
    }
  } else {
    const TrainingOptions options{.size = {number(1), number(2)}, .erase_probability = 1};
    for (Index step = 0; step < number(3); ++step) {
      const auto [rows, columns] = draw_crop(options, options.size, 0, step, 0);
      const DeviceAugmentation augmentation = draw_device_augmentation(options, 0, step, 0);
      fmt::print("{} {} {} {} {} {} {} {}\n", rows.begin, columns.begin, rows.size(),
                 columns.size(), augmentation.erase_top, augmentation.erase_left,
                 augmentation.erase_height, augmentation.erase_width);
    }
  }
}

}  // namespace
}  // namespace lockstep::data

int main(int argc, char** argv) {
  try {
    lockstep::data::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    return std::fputs(error.what(), stderr) < 0 ? 1 : 2;
  }
}
