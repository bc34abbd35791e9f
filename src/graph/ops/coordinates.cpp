#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/windows.hpp"

namespace lockstep::graph {
namespace {

template <class T>
struct PixelCoordinates {
  Plane plane;
  /// From the first pixel's coordinate, which is -1, to the last one's.
  float range;
  T* coordinates;

  LOCKSTEP_HD T along(int i, int length) const {
    const float last = length > 1 ? static_cast<float>(length - 1) : 1.0F;
    return from_float<T>(range * static_cast<float>(i) / last - 1);
  }
  LOCKSTEP_HD void operator()(Index row) const {
    const Pixel pixel = plane.pixel(row);
    coordinates[2 * row] = along(pixel.x, plane.width);
    coordinates[2 * row + 1] = along(pixel.y, plane.height);
  }
};

class CoordinatePlanes final : public Op {
 public:
  explicit CoordinatePlanes(float range) : range_(range) {}

  std::string_view name() const override { return "coordinates"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand planes = lower[node.outputs[0]];
    const float range = range_;
    lower.launch("coordinates", planes.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(on.queue(), planes.rows(),
                       PixelCoordinates<T>{Plane(planes.shape), range, on.write<T>(planes)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const Plane plane(onnx.graph().type(node.outputs[0]).shape);
    const PixelCoordinates<float> place{plane, range_, nullptr};
    const Index pixels = Index{plane.height} * plane.width;
    Tensor image = Tensor::zeros(DType::f32, {1, 2, plane.height, plane.width});
    for (Index i = 0; i < pixels; ++i) {
      image.as<float>()[i] = place.along(plane.pixel(i).x, plane.width);
      image.as<float>()[pixels + i] = place.along(plane.pixel(i).y, plane.height);
    }
    repeated_to_onnx(onnx, node, image);
  }

 private:
  float range_;
};

}  // namespace

Value append_coordinates(Graph& graph, Value x, Coordinates coordinates) {
  Type planes = require_images(graph, "append_coordinates", x);
  planes.shape[3] = 2;
  const CoordinatePlanes op(coordinates == Coordinates::symmetric ? 2.0F : 0.5F);
  return concatenate(graph, {x, emit(graph, op, {}, planes)});
}

}  // namespace lockstep::graph
