#include "lockstep/nn/prepare_images.hpp"

#include <cstdint>

#include "lockstep/data/device_augmentation.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::nn {
namespace {

constexpr int kColours = 3;

struct Normalization {
  device::Pack<kColours> mean;
  device::Pack<kColours> gain;
};

template <class T>
struct PreparePixel {
  Normalization normalization;
  const std::uint8_t* pixels;
  const data::DeviceAugmentation* augmentations;
  int height;
  int width;
  T* images;

  LOCKSTEP_HD void operator()(Index pixel) const {
    const unsigned line = static_cast<unsigned>(pixel) / width;
    const Index sample = line / height;
    const auto y = static_cast<int>(line % height);
    const auto x = static_cast<int>(static_cast<unsigned>(pixel) % width);
    const data::DeviceAugmentation augmentation = augmentations[sample];
    const int from_y = y + augmentation.shift_y;
    const int from_x = (augmentation.flip != 0 ? width - 1 - x : x) + augmentation.shift_x;
    const bool inside = from_y >= 0 && from_y < height && from_x >= 0 && from_x < width;
    const bool erased =
        y >= augmentation.erase_top && y < augmentation.erase_top + augmentation.erase_height &&
        x >= augmentation.erase_left && x < augmentation.erase_left + augmentation.erase_width;
    const Index source = ((sample * height + from_y) * width + from_x) * kColours;
    LOCKSTEP_UNROLL
    for (int c = 0; c < kColours; ++c) {
      const float value = inside ? static_cast<float>(pixels[source + c]) : 0.0F;
      images[pixel * kColours + c] =
          from_float<T>(erased ? 0.0F : (value - normalization.mean[c]) * normalization.gain[c]);
    }
  }
};

class PrepareImages final : public graph::Op {
 public:
  explicit PrepareImages(const PixelStatistics& statistics) {
    for (int c = 0; c < kColours; ++c) {
      normalization_.mean[c] = 255 * statistics.mean.at(c);
      normalization_.gain[c] = 1 / (255 * statistics.deviation.at(c));
    }
  }

  std::string_view name() const override { return "prepare_images"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand pixels = lower[node.inputs[0]];
    const graph::Operand augmentations = lower[node.inputs[1]];
    const graph::Operand images = lower[node.outputs[0]];
    const Normalization normalization = normalization_;
    lower.launch("prepare_images", images.dtype, [=]<class T>(T, graph::Binder& on) {
      device::for_each(on.queue(), images.rows(),
                       PreparePixel<T>{normalization, on.read<std::uint8_t>(pixels),
                                       on.read<data::DeviceAugmentation>(augmentations),
                                       static_cast<int>(images.shape[1]),
                                       static_cast<int>(images.shape[2]), on.write<T>(images)});
    });
  }

  /// Without the augmentations, which do nothing in evaluation.
  void to_onnx(graph::OnnxGraph& onnx, const graph::Node& node) const override {
    const auto per_colour = [&](const device::Pack<kColours>& values) {
      const std::array colours{values[0], values[1], values[2]};
      return onnx.constant(Tensor::from_floats({kColours, 1, 1}, colours));
    };
    const std::string centred =
        onnx.add("Sub", {onnx[node.inputs[0]], per_colour(normalization_.mean)});
    onnx.define(node.outputs[0], onnx.add("Mul", {centred, per_colour(normalization_.gain)}));
  }

 private:
  Normalization normalization_{};
};

}  // namespace

graph::Value prepare_images(graph::Graph& graph, graph::Value pixels, graph::Value augmentations,
                            const PixelStatistics& statistics) {
  const graph::Type type = graph.type(pixels);
  require(type.dtype == DType::u8 && type.shape.size() == 4 && type.shape[3] == kColours &&
              graph.type(augmentations) ==
                  graph::Type{DType::i32, {type.shape[0], data::kAugmentationLength}},
          graph, "prepare_images", "8-bit RGB samples and an augmentation for each",
          {pixels, augmentations});
  return emit(graph, PrepareImages(statistics), {pixels, augmentations},
              {graph.variables().activation_dtype(), type.shape});
}

}  // namespace lockstep::nn
