#include "simgpu/api/convolution.hpp"

#include <algorithm>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/memory.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

/// Where a term lies in a sum over taps and channels.
struct Terms {
  Terms(Index taps, Index count, bool taps_inside)
      : channels(count),
        size(taps * count),
        tap_step(taps_inside ? 1 : count),
        channel_step(taps_inside ? taps : 1) {}
  Index at(Index tap, Index channel) const { return tap * tap_step + channel * channel_step; }

  Index channels, size, tap_step, channel_step;
};

Matrix read_tensor(const Tensor& tensor, const void* pointer, Footprint& footprint) {
  Matrix matrix(tensor.size() / tensor.channels, tensor.channels);
  read_floats(pointer, tensor.format, matrix.values, footprint);
  return matrix;
}

/// Calls `visit(tap, pixel of x)` for the window of a pixel of y, leaving out the padding.
template <class Visitor>
void for_each_tap(const Convolution& c, Index sample, Index row, Index column,
                  const Visitor& visit) {
  for (Index down = 0; down < c.w.height; ++down) {
    const Index y = row * c.stride[0] - c.padding[0] + down * c.dilation[0];
    if (y < 0 || y >= c.x.height) continue;
    for (Index across = 0; across < c.w.width; ++across) {
      const Index x = column * c.stride[1] - c.padding[1] + across * c.dilation[1];
      if (x < 0 || x >= c.x.width) continue;
      visit(down * c.w.width + across, (sample * c.x.height + y) * c.x.width + x);
    }
  }
}

/// A row for each pixel of y with what it sees of x, or for a data gradient the other way round.
Matrix patches(const Convolution& c, const Matrix& source, Index group, const Terms& terms) {
  const bool of_y = c.pass == Pass::data_gradient;
  Matrix result(of_y ? c.rows() : c.y.size() / c.y.channels, terms.size);
  Index output = 0;
  const auto copy_channels = [&](Index tap, Index input) {
    const float* from = source[of_y ? output : input] + group * terms.channels;
    float* to = result[of_y ? input : output] + terms.at(tap, 0);
    for (Index i = 0; i < terms.channels; ++i) to[i * terms.channel_step] = from[i];
  };
  for (Index sample = 0; sample < c.y.count; ++sample) {
    for (Index row = 0; row < c.y.height; ++row) {
      for (Index column = 0; column < c.y.width; ++column, ++output)
        for_each_tap(c, sample, row, column, copy_channels);
    }
  }
  return result;
}

Matrix filters(const Convolution& c, const Matrix& weight, Index group, const Terms& terms) {
  const Index taps = c.w.height * c.w.width;
  const Index outputs = c.w.count / c.groups();
  const bool forward = c.pass == Pass::forward;
  Matrix result(terms.size, forward ? outputs : c.w.channels);
  for (Index output = 0; output < outputs; ++output) {
    for (Index tap = 0; tap < taps; ++tap) {
      const float* from = weight[(group * outputs + output) * taps + tap];
      for (Index i = 0; i < c.w.channels; ++i) {
        (forward ? result[terms.at(tap, i)][output] : result[terms.at(tap, output)][i]) = from[i];
      }
    }
  }
  return result;
}

Matrix sum_over_windows(const Convolution& c, const ConvolutionOrder& order, const Matrix& source,
                        const Matrix& weight) {
  const Terms terms(c.w.height * c.w.width, source.columns / c.groups(), order.taps_inside);
  Matrix result(c.rows(), c.result().channels);
  for (Index group = 0; group < c.groups(); ++group) {
    const Matrix part =
        multiply(patches(c, source, group, terms), filters(c, weight, group, terms), order.sum);
    for (Index row = 0; row < part.rows; ++row)
      std::copy_n(part[row], part.columns, result[row] + group * part.columns);
  }
  return result;
}

Matrix sum_over_pixels(const Convolution& c, const ConvolutionOrder& order, const Matrix& x,
                       const Matrix& y) {
  const Terms terms(c.w.height * c.w.width, c.w.channels, false);
  const Matrix by_channel = transposed(y);
  Matrix result(c.w.count, terms.size);
  for (Index group = 0; group < c.groups(); ++group) {
    Matrix own(c.rows(), y.rows);
    std::copy_n(by_channel[group * own.rows], own.values.size(), own[0]);
    const Matrix part = multiply(std::move(own), patches(c, x, group, terms), order.sum);
    std::ranges::copy(part.values, result[group * part.rows]);
  }
  return result;
}

}  // namespace

Index Convolution::rows() const {
  return pass == Pass::weight_gradient ? w.count / groups() : result().size() / result().channels;
}

Index Convolution::depth() const {
  if (pass == Pass::weight_gradient) return y.size() / y.channels;
  return w.height * w.width * (pass == Pass::forward ? w.channels : w.count / groups());
}

void convolve(const Convolution& c, const ConvolutionOrder& order, std::array<void*, 3> pointers,
              Footprint& footprint) {
  if (gpu().dry) {
    const std::array tensors{&c.x, &c.w, &c.y};
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const std::size_t bytes = tensors[i]->size() * size_of(tensors[i]->format);
      if (tensors[i] == &c.result()) scribble(pointers[i], bytes, footprint);
      if (tensors[i] != &c.result()) read_device(pointers[i], bytes, footprint);
    }
    return;
  }
  const auto [x, w, y] = pointers;
  if (c.pass == Pass::weight_gradient) {
    const Matrix result =
        sum_over_pixels(c, order, read_tensor(c.x, x, footprint), read_tensor(c.y, y, footprint));
    return write_floats(w, c.w.format, result.values, footprint);
  }
  const bool forward = c.pass == Pass::forward;
  Matrix result =
      sum_over_windows(c, order, read_tensor(forward ? c.x : c.y, forward ? x : y, footprint),
                       read_tensor(c.w, w, footprint));
  if (planted("wrong-convolution")) result.values.back() += 1;
  write_floats(forward ? y : x, c.result().format, result.values, footprint);
}

}  // namespace simgpu
