#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/base/random.hpp"

#include "device/cpu/matrix_product.hpp"

namespace lockstep::device::cpu {
namespace {

/// Two matrices amid NaNs, which a product must neither read nor change.
struct MatrixPair {
  static constexpr Index kStride = 512;

  Index rows;
  Index columns;
  bool transposed;
  Index step = ((transposed ? columns : rows) + 1) * kStride;
  std::vector<float> values = std::vector<float>(2 * step, NAN);

  float& at(Index matrix, Index y, Index x) {
    return values[matrix * step + (transposed ? x * kStride + y : y * kStride + x)];
  }
  template <class Element>
  void fill(const Element& element) {
    for (Index y = 0; y < 2 * rows; ++y) {
      for (Index x = 0; x < columns; ++x) at(y / rows, y % rows, x) = element(y % rows, x);
    }
  }
  Factor factor() const { return {values.data(), kStride, transposed, step}; }
  Product product(bool accumulates) {
    return {values.data(), kStride, rows, columns, accumulates, 2, step};
  }
};

/// Small integers make every order of summing exact. `turns` has a bit for each factor.
void expect_exact_products(Index rows, Index columns, Index terms, int turns, double left_zeros,
                           double right_zeros) {
  Random draws(1, 0, 0, "products");
  const auto integers = [&](double zeros) {
    return [&draws, zeros](Index, Index) {
      return draws.chance(zeros) ? 0.0F : static_cast<float>(draws.below(64) - 32);
    };
  };
  MatrixPair left{rows, terms, turns % 2 == 1};
  MatrixPair right{terms, columns, turns / 2 == 1};
  MatrixPair actual{rows, columns, false};
  left.fill(integers(left_zeros));
  right.fill(integers(right_zeros));
  const bool accumulates = terms % 2 == 1;
  if (accumulates) actual.fill(integers(0));
  MatrixPair expected = actual;
  for (Index i = 0; i < 2 * rows * columns; ++i) {
    const Index matrix = i / columns / rows;
    const Index y = i / columns % rows;
    const Index x = i % columns;
    float sum = accumulates ? expected.at(matrix, y, x) : 0;
    const float* row = &left.at(matrix, y, 0);
    const float* column = &right.at(matrix, 0, x);
    const Index across = &left.at(matrix, y, 1) - row;
    const Index down = &right.at(matrix, 1, x) - column;
    for (Index k = 0; k < terms; ++k) sum += row[k * across] * column[k * down];
    expected.at(matrix, y, x) = sum;
  }
  std::vector<float> scratch(product_scratch(rows, columns, terms), NAN);
  multiply(left.factor(), right.factor(), terms, actual.product(accumulates), scratch.data());
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  EXPECT_TRUE(std::ranges::equal(actual.values, expected.values, same))
      << rows << " x " << columns << " x " << terms << " with turns " << turns;
}

TEST(CpuMatrixProduct, LetsNoSignalsHandlerRunOffTheThreadsStack) {
  static std::atomic<int> handled;
  static std::atomic<std::uintptr_t> lowest;
  static std::atomic<std::uintptr_t> highest;
  lowest = highest = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const auto before = std::signal(SIGUSR2, [](int /*signal*/) {
    const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    lowest = std::min(lowest.load(), frame);
    highest = std::max(highest.load(), frame);
    ++handled;
  });
  // Few rows and many terms take oneDNN's kernel that works in the heap.
  constexpr Index kTerms = 1280;
  const std::vector<float> ones(64 * kTerms, 1);
  std::vector<float> result(std::size_t{16} * 64);
  {
    const std::jthread sender([target = pthread_self()](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        pthread_kill(target, SIGUSR2);
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    });
    while (handled < 200) {
      multiply({ones.data(), kTerms}, {ones.data(), kTerms, true}, kTerms,
               {result.data(), 64, 16, 64}, nullptr);
    }
  }
  static_cast<void>(std::signal(SIGUSR2, before));
  EXPECT_LT(highest - lowest, 1U << 20U);
}

TEST(CpuMatrixProduct, IsExactOnIntegersAtEveryEdge) {
  for (int i = 0; i < 8; ++i) expect_exact_products(47 + i, 368, 253 + i, i / 2, 0, 0);
  for (int turns = 0; turns < 4; ++turns) {
    expect_exact_products(5, 24, 300, turns, 0, 0);
    expect_exact_products(60, 264, 301, turns, 0, 0);
  }
}

TEST(CpuMatrixProduct, IsExactWhereAFactorHasManyZeros) {
  for (int turns = 0; turns < 4; ++turns) {
    expect_exact_products(51, 320, 269 + turns, turns, turns == 0 ? 0.99 : 0.6, 0);
    expect_exact_products(320, 64, 269 + turns, turns, 0, 0.6);
  }
}

TEST(CpuMatrixProduct, ZerosInOtherRowsChangeNoBit) {
  Random draws(1, 0, 0, "zeros");
  const auto real = [&](Index, Index) { return static_cast<float>(draws.uniform(-1, 1)); };
  MatrixPair left{64, 300, false};
  MatrixPair right{300, 256, false};
  left.fill([&](Index y, Index x) { return std::max(0.0F, real(y, x) - 0.2F); });
  right.fill(real);
  left.at(0, 1, 5) = NAN;
  const auto first_row = [&] {
    MatrixPair result{64, 256, false};
    std::vector<float> scratch(kProductScratch);
    multiply(left.factor(), right.factor(), 300, result.product(false), scratch.data());
    EXPECT_TRUE(std::isnan(result.at(0, 1, 0))) << "a NaN is not a zero";
    return std::vector(result.values.begin(), result.values.begin() + 256);
  };
  const std::vector<float> among_zeros = first_row();
  left.fill([&](Index y, Index x) { return y < 2 ? left.at(0, y, x) : real(y, x); });
  EXPECT_EQ(first_row(), among_zeros);
}

}  // namespace
}  // namespace lockstep::device::cpu
