#include "tasks/detect/inputs.hpp"

#include <array>
#include <cstring>

#include "lockstep/data/device_augmentation.hpp"

#include "tasks/input_keys.hpp"

namespace lockstep::tasks::detect {
namespace {

// The order of sample_fields.
constexpr std::size_t kPixels = 0;
constexpr std::size_t kAugmentations = 1;
constexpr std::size_t kBoxes = 2;
constexpr std::size_t kLabels = 3;
constexpr std::size_t kWeights = 4;

template <class T>
void write_row(std::span<std::byte> field, std::size_t row, const T& value) {
  std::memcpy(&field[row * sizeof(T)], &value, sizeof(T));
}

}  // namespace

std::vector<Truth> truths_of(const data::Annotation& annotation) {
  const auto width = static_cast<double>(annotation.width);
  const auto height = static_cast<double>(annotation.height);
  std::vector<Truth> truths;
  for (const data::Object& object : annotation.objects) {
    const data::Box box = annotation.clipped(object.box);
    if (box.empty() || object.crowd || object.dont_care) continue;
    truths.push_back({box.left / width, box.top / height, box.right() / width,
                      box.bottom() / height, object.label});
  }
  return truths;
}

std::vector<data::Field> sample_fields(data::ImageSize size, Index capacity) {
  return {{"pixels", DType::u8, {size.height, size.width, io::kChannels}},
          {"augmentations", DType::i32, {data::kAugmentationLength}},
          {"boxes", DType::f32, {capacity, 4}},
          {"labels", DType::i32, {capacity}},
          {"weights", DType::f32, {capacity}}};
}

std::span<std::uint8_t> pixels_of(data::SampleBytes out) {
  return {reinterpret_cast<std::uint8_t*>(out[kPixels].data()), out[kPixels].size()};
}

void write_truths(std::span<const Truth> truths, data::SampleBytes out) {
  write_row(out[kAugmentations], 0, data::DeviceAugmentation{});
  for (std::size_t row = 0; row < out[kLabels].size() / sizeof(std::int32_t); ++row) {
    const Truth truth = row < truths.size() ? truths[row] : Truth{.label = -1, .weight = 0};
    write_row(out[kBoxes], row,
              std::array{static_cast<float>((truth.left + truth.right) / 2),
                         static_cast<float>((truth.top + truth.bottom) / 2),
                         static_cast<float>(truth.right - truth.left),
                         static_cast<float>(truth.bottom - truth.top)});
    write_row(out[kLabels], row, truth.label);
    write_row(out[kWeights], row, static_cast<float>(truth.weight));
  }
}

TruthInputs truth_inputs(graph::Graph& graph, Index capacity) {
  const std::vector<data::Field> fields = sample_fields({}, capacity);
  return {input_for(graph, fields[kBoxes]), input_for(graph, fields[kLabels]),
          input_for(graph, fields[kWeights])};
}

graph::Value image_input(graph::Graph& graph, data::ImageSize size,
                         const nn::PixelStatistics& statistics) {
  const std::vector<data::Field> fields = sample_fields(size, 0);
  const graph::Value pixels = input_for(graph, fields[kPixels]);
  return nn::prepare_images(graph, pixels, input_for(graph, fields[kAugmentations]), statistics);
}

}  // namespace lockstep::tasks::detect
