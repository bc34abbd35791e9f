#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/image_ops.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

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
