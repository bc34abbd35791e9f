// A row at a time, as three planes of floats: they stay in the cache, and every loop vectorises.

#include "tasks/detect/ppyolo/colour.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace lockstep::tasks::detect::ppyolo {
namespace {

constexpr float kWhite = 255;
/// The mean grey is taken from about this many rows.
constexpr Index kRowsForMean = 32;

using Vector = std::array<float, 3>;
using Matrix = std::array<Vector, 3>;

constexpr Vector kLuma{0.299F, 0.587F, 0.114F};
constexpr Matrix kToYiq{kLuma, {0.596F, -0.274F, -0.321F}, {0.211F, -0.523F, 0.311F}};
constexpr Matrix kFromYiq{Vector{1, 0.956F, 0.621F}, {1, -0.272F, -0.647F}, {1, -1.107F, 1.705F}};

inline float lesser(float a, float b) {
  return a < b ? a : b;
}

inline float greater(float a, float b) {
  return a > b ? a : b;
}

inline float within(float x, float low, float high) {
  return lesser(greater(x, low), high);
}

/// One adjustment: a matrix and an offset, or else a turn of HSV's hue.
struct Step {
  Matrix matrix{};
  float offset = 0;
  /// In sixths of the circle, from 0 to 6.
  std::optional<float> hue_turn;
};

Matrix product(const Matrix& a, const Matrix& b) {
  Matrix result{};
  for (std::size_t i = 0; i < 3; ++i) {
    for (std::size_t j = 0; j < 3; ++j) {
      for (std::size_t k = 0; k < 3; ++k) result[i][j] += a[i][k] * b[k][j];
    }
  }
  return result;
}

/// `own` times each channel, and `grey` times the pixel's grey.
Matrix mixture(float own, float grey) {
  Matrix matrix{};
  for (std::size_t i = 0; i < 3; ++i) {
    for (std::size_t j = 0; j < 3; ++j) matrix[i][j] = grey * kLuma[j] + (i == j ? own : 0);
  }
  return matrix;
}

Matrix chroma_turn(float half_circles) {
  const float cosine = std::cos(half_circles * std::numbers::pi_v<float>);
  const float sine = std::sin(half_circles * std::numbers::pi_v<float>);
  const Matrix turn{Vector{1, 0, 0}, {0, cosine, -sine}, {0, sine, cosine}};
  return product(product(kFromYiq, turn), kToYiq);
}

class Row {
 public:
  Row(const data::Canvas& canvas, Range columns, ColourModel model)
      : canvas_(canvas),
        columns_(columns),
        low_(model == ColourModel::pillow ? 0 : -INFINITY),
        high_(model == ColourModel::pillow ? kWhite : INFINITY),
        planes_(3 * columns.size()) {}

  void read(Index y, const std::vector<Step>& steps) {
    const std::uint8_t* bytes = bytes_of(y);
    each_pixel([bytes](Index x, float& red, float& green, float& blue) {
      red = bytes[3 * x];
      green = bytes[3 * x + 1];
      blue = bytes[3 * x + 2];
    });
    for (const Step& step : steps) {
      if (step.hue_turn) {
        turn_hue(*step.hue_turn);
      } else {
        transform(step.matrix, step.offset);
      }
    }
  }

  void write(Index y) {
    std::uint8_t* bytes = bytes_of(y);
    const auto rounded = [](float value) {
      return static_cast<std::uint8_t>(static_cast<int>(within(value + 0.5F, 0, kWhite)));
    };
    each_pixel([=](Index x, float red, float green, float blue) {
      bytes[3 * x] = rounded(red);
      bytes[3 * x + 1] = rounded(green);
      bytes[3 * x + 2] = rounded(blue);
    });
  }

  double mean_grey() const {
    double total = 0;
    for (Index c = 0; c < 3; ++c) {
      const auto plane = planes_.begin() + c * columns_.size();
      total += kLuma[c] * std::accumulate(plane, plane + columns_.size(), 0.0);
    }
    return total / static_cast<double>(columns_.size());
  }

 private:
  std::uint8_t* bytes_of(Index y) const {
    return &canvas_.pixels[3 * (y * canvas_.size.width + columns_.begin)];
  }

  template <class Visit>
  void each_pixel(const Visit visit) {
    const Index width = columns_.size();
    float* planes = planes_.data();
#pragma omp simd
    for (Index x = 0; x < width; ++x) visit(x, planes[x], planes[width + x], planes[2 * width + x]);
  }

  void transform(const Matrix& matrix, float offset) {
    each_pixel([=, low = low_, high = high_](Index, float& red, float& green, float& blue) {
      const auto channel = [=, r = red, g = green, b = blue](float of_r, float of_g, float of_b) {
        return within(of_r * r + of_g * g + of_b * b + offset, low, high);
      };
      red = channel(matrix[0][0], matrix[0][1], matrix[0][2]);
      green = channel(matrix[1][0], matrix[1][1], matrix[1][2]);
      blue = channel(matrix[2][0], matrix[2][1], matrix[2][2]);
    });
  }

  void turn_hue(float turn) {
    each_pixel([turn](Index, float& red, float& green, float& blue) {
      const float r = red;
      const float g = green;
      const float b = blue;
      const float value = greater(r, greater(g, b));
      const float chroma = value - lesser(r, lesser(g, b));
      const float unless_red = value == g ? 2 * chroma + b - r : 4 * chroma + r - g;
      const float hue = (value == r ? g - b : unless_red) / greater(chroma, 1e-6F) + turn;
      const auto channel = [=](float phase) {
        const float turned = hue + phase;
        const float k = turned - 6 * static_cast<float>(static_cast<int>(turned * (1.0F / 6)));
        return value - chroma * within(lesser(k, 4 - k), 0, 1);
      };
      red = channel(5);
      green = channel(3);
      blue = channel(1);
    });
  }

  data::Canvas canvas_;
  Range columns_;
  float low_;
  float high_;
  std::vector<float> planes_;
};

float mean_grey(Row& row, Range rows, const std::vector<Step>& steps) {
  const Index count = std::min(rows.size(), kRowsForMean);
  double total = 0;
  for (Index i = 0; i < count; ++i) {
    row.read(rows.begin + (2 * i + 1) * rows.size() / (2 * count), steps);
    total += row.mean_grey();
  }
  return static_cast<float>(total / static_cast<double>(count));
}

template <class MeanGrey>
Step step_for(Adjustment adjustment, ColourModel model, const MeanGrey& mean) {
  const float amount = adjustment.amount;
  const bool linear = model == ColourModel::linear;
  switch (adjustment.property) {
    case Property::brightness:
      return linear ? Step{mixture(1, 0), amount} : Step{mixture(amount, 0)};
    case Property::contrast:
      return {mixture(amount, 0), linear ? 0 : (1 - amount) * mean()};
    case Property::saturation:
      return {mixture(amount, 1 - amount)};
    case Property::hue:
      break;
  }
  if (linear) return {chroma_turn(amount)};
  const float circles = amount / 256;
  return {.hue_turn = 6 * (circles - std::floor(circles))};
}

}  // namespace

std::vector<Adjustment> draw_adjustments(const Distortion& distortion, Random& random) {
  if (!random.chance(distortion.probability)) return {};
  std::vector<Index> order;
  if (distortion.shuffle) {
    order = random.permutation(std::ssize(distortion.spans));
    order.resize(distortion.count);
  } else {
    order = random.chance(0.5) ? std::vector<Index>{0, 1, 2, 3} : std::vector<Index>{0, 2, 3, 1};
  }
  std::vector<Adjustment> adjustments;
  for (const Index property : order) {
    const Distortion::Span span = distortion.spans.at(property);
    if (!random.chance(span.probability)) continue;
    adjustments.push_back(
        {static_cast<Property>(property), static_cast<float>(random.uniform(span.low, span.high))});
  }
  return adjustments;
}

void adjust(const std::vector<Adjustment>& adjustments, ColourModel model,
            const data::Canvas& canvas, const data::Rectangle& part) {
  if (adjustments.empty() || part.rows.size() <= 0 || part.columns.size() <= 0) return;
  Row row(canvas, part.columns, model);
  std::vector<Step> steps;
  steps.reserve(adjustments.size());
  for (const Adjustment& adjustment : adjustments) {
    steps.push_back(step_for(adjustment, model, [&] { return mean_grey(row, part.rows, steps); }));
  }
  for (Index y = part.rows.begin; y < part.rows.end; ++y) {
    row.read(y, steps);
    row.write(y);
  }
}

void blend(std::span<std::uint8_t> pixels, std::span<const std::uint8_t> other, double share) {
  const auto own = static_cast<std::uint16_t>(std::lround(share * 256));
  const auto rest = static_cast<std::uint16_t>(256 - own);
  const std::size_t size = pixels.size();
  std::uint8_t* target = pixels.data();
  const std::uint8_t* source = other.data();
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) {
    target[i] = static_cast<std::uint16_t>(target[i] * own + source[i] * rest + 128) / 256;
  }
}

}  // namespace lockstep::tasks::detect::ppyolo
