// Equality with Pillow fixes the arithmetic: where each window starts, the order of operations in
// the kernels, and the order of the passes.

#include "lockstep/data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/base/numbers.hpp"

#include "data/image/resample_part.hpp"
#include "data/image/separable.hpp"

namespace lockstep::data {
namespace {

using io::kChannels;

double triangle(double distance) {
  return std::max(1 - distance, 0.0);
}

/// Keys' cubic with a = -1/2.
double pillow_cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  if (distance < 2) return (((distance - 5) * distance + 8) * distance - 4) * -0.5;
  return 0;
}

/// Scales `source`, of an axis of `extent` pixels, to `size`.
class Axis {
 public:
  Axis(Index extent, Range source, Index size, Interpolation interpolation)
      : extent_(extent),
        start_(real(source.begin)),
        is_cubic_(interpolation == Interpolation::bicubic),
        scale_(real(source.size()) / real(size)),
        stretch_(std::max(scale_, 1.0)) {}

  /// The inputs that the outputs in `window` read.
  Range inputs(Range window) const {
    const double radius = (is_cubic_ ? 2 : 1) * stretch_;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is how Pillow rounds.
    const auto rounded = [](double place) { return static_cast<Index>(place + 0.5); };
    return {std::max<Index>(rounded(centre(window.begin) - radius), 0),
            std::min(rounded(centre(window.end - 1) + radius), extent_)};
  }

  Taps taps(Range window) const {
    const double squeeze = 1 / stretch_;
    Taps taps;
    std::vector<double> exact;
    for (Index out = window.begin; out < window.end; ++out) {
      const Range own = inputs({out, out + 1});
      exact.clear();
      for (Index in = own.begin; in < own.end; ++in) {
        const double distance = std::abs((real(in) - centre(out) + 0.5) * squeeze);
        exact.push_back(is_cubic_ ? pillow_cubic(distance) : triangle(distance));
      }
      taps.add(own.begin, exact);
    }
    return taps;
  }

 private:
  double centre(Index out) const { return start_ + (real(out) + 0.5) * scale_; }

  Index extent_;
  double start_;
  bool is_cubic_;
  double scale_;
  /// Shrinking widens the kernel: the antialiasing.
  double stretch_;
};

/// Pillow 13 begins with the vertical pass if that removes far more than the other does.
bool goes_down_first(ImageSize image, ImageSize size) {
  return image.height - size.height > std::max<Index>(2 * (image.width - size.width), 0);
}

Rectangle part_of(ImageSize whole, const std::optional<Rectangle>& part) {
  const Rectangle rectangle = part.value_or(Rectangle{{0, whole.height}, {0, whole.width}});
  const auto fits = [](Range range, Index extent) {
    return range.begin >= 0 && range.size() > 0 && range.end <= extent;
  };
  if (!fits(rectangle.rows, whole.height) || !fits(rectangle.columns, whole.width)) {
    throw Failure("a rectangle to resample is empty or outside its image");
  }
  return rectangle;
}

struct Axes {
  Rectangle source;
  Rectangle window;
  Axis down;
  Axis across;

  Axes(ImageSize image, const Resampling& how)
      : source(part_of(image, how.source)),
        window(part_of(how.size, how.window)),
        down(image.height, source.rows, how.size.height, how.interpolation),
        across(image.width, source.columns, how.size.width, how.interpolation) {}
};

template <class Image>
void resample_any(const Image& image, const Resampling& how, std::span<std::uint8_t> out) {
  const auto [source, window, down, across] = Axes({image.height, image.width}, how);
  const Index length = window.columns.size() * kChannels;
  if (std::ssize(out) != window.rows.size() * length) {
    throw Failure("{} bytes do not fit a resampled image of {} x {} pixels", out.size(),
                  window.columns.size(), window.rows.size());
  }

  if (source.rows.size() == how.size.height && source.columns.size() == how.size.width) {
    const auto within = [](Range whole, Range part) {
      return Range{whole.begin + part.begin, whole.begin + part.end};
    };
    const Rows rows =
        rows_of(image, {within(source.rows, window.rows), within(source.columns, window.columns)});
    for (Index y = 0; y < rows.count; ++y) {
      std::copy_n(rows.first + y * rows.stride, length, &out[y * length]);
    }
    return;
  }

  const Separable filter{down.taps(window.rows), across.taps(window.columns),
                         goes_down_first({image.height, image.width}, how.size)};
  filter.apply(rows_of(image, filter.inputs()), {out.data(), window.rows.size(), length, length});
}

}  // namespace

io::Wanted resampled_from(ImageSize image, const Resampling& how) {
  const Axes axes(image, how);
  return {axes.down.inputs(axes.window.rows), axes.across.inputs(axes.window.columns)};
}

void resample(const io::Image& image, const Resampling& how, std::span<std::uint8_t> out) {
  resample_any(image, how, out);
}

void resample(const io::ImagePart& image, const Resampling& how, std::span<std::uint8_t> out) {
  resample_any(image, how, out);
}

}  // namespace lockstep::data
