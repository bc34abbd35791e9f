#include "lockstep/device/products.hpp"

#include <algorithm>
#include <cmath>
#include <list>

#include "lockstep/base/random.hpp"
#include "lockstep/base/tensor.hpp"

#include "support/cuda.hpp"

namespace lockstep::device {
namespace {

using Doubles = std::vector<double>;

/// The definition, with the scores of one query at a time.
struct PlainHeads {
  PlainHeads(const AttentionShape& shape, const Doubles& qkv, const Doubles& dy)
      : y(dy.size()), dqkv(qkv.size()) {
    const Index width = shape.channels();
    for (Index query = 0; query < shape.sequences * shape.tokens; ++query) {
      for (Index head = 0; head < width; head += shape.head_size) {
        const Index own = query * width + head;
        const Index q = 3 * query * width + head;
        const Index first_key = 3 * (query - query % shape.tokens) * width + width + head;
        Doubles shares(shape.tokens);
        Doubles dshares(shape.tokens);
        const auto each_term = [&](const auto& visit) {
          for (Index t = 0; t < shape.tokens; ++t) {
            for (Index c = 0; c < shape.head_size; ++c) visit(t, c, first_key + 3 * t * width + c);
          }
        };
        each_term([&](Index t, Index c, Index k) {
          shares[t] += qkv[q + c] * qkv[k] * shape.scale();
          dshares[t] += dy[own + c] * qkv[k + width];
        });
        const double largest = std::ranges::max(shares);
        double sum = 0;
        double mean = 0;
        for (double& share : shares) sum += share = std::exp(share - largest);
        for (Index t = 0; t < shape.tokens; ++t) mean += (shares[t] /= sum) * dshares[t];
        each_term([&](Index t, Index c, Index k) {
          const double dscore = shares[t] * (dshares[t] - mean) * shape.scale();
          y[own + c] += shares[t] * qkv[k + width];
          dqkv[q + c] += dscore * qkv[k];
          dqkv[k] += dscore * qkv[q + c];
          dqkv[k + width] += shares[t] * dy[own + c];
        });
      }
    }
  }

  Doubles y;
  Doubles dqkv;
};

class Products : public testing::OnEachDevice {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    device_ = GetParam() == testing::Executor::cuda ? open_cuda(0) : open_cpu({.threads = 2});
  }

  void* bytes(std::size_t count) {
    return memory_.emplace_back(device_->allocate(count + kAlignment)).get();
  }

  struct Noise {
    Doubles values;
    void* address;
  };
  /// `value(i, normal)` is rounded to `dtype`.
  template <class Value>
  Noise noise(Index count, DType dtype, const Value& value) {
    std::vector<float> values(count);
    for (Index i = 0; i < count; ++i) values[i] = static_cast<float>(value(i, random_.normal()));
    const Tensor tensor = Tensor::from_floats({count}, values, dtype);
    void* address = bytes(tensor.bytes.size());
    device_->upload(address, tensor.bytes);
    values = tensor.to_floats();
    return {{values.begin(), values.end()}, address};
  }
  Noise noise(Index count, DType dtype) {
    return noise(count, dtype, [](Index /*i*/, double normal) { return normal; });
  }

  /// The largest error of an element, in roundings of the largest element.
  double roundings_apart(const void* address, DType dtype, const Doubles& expected) {
    Tensor tensor = Tensor::zeros(dtype, {std::ssize(expected)});
    device_->download(tensor.bytes, address);
    double error = 0;
    double largest = 0;
    for (std::size_t i = 0; const float value : tensor.to_floats()) {
      if (!std::isfinite(value)) return INFINITY;
      error = std::max(error, std::abs(value - expected[i]));
      largest = std::max(largest, std::abs(expected[i++]));
    }
    // Sums in fp32 are allowed 16 of its roundings.
    if (dtype == DType::f32) return error / largest / 0x1p-20;
    return error / largest / (dtype == DType::bf16 ? 0x1p-8 : 0x1p-11);
  }

  void expect_attention(const AttentionShape& shape, const Noise& qkv, double roundings) {
    SCOPED_TRACE(fmt::format("{} tokens, heads of {}, {}", shape.tokens, shape.head_size,
                             to_string(shape.dtype)));
    const Index size = shape.sequences * shape.tokens * shape.channels();
    const Noise dy = noise(size, shape.dtype);
    void* y = bytes(size * sizeof(float));
    void* dqkv = bytes(3 * size * sizeof(float));
    auto* log_sums = static_cast<float*>(bytes(size / shape.head_size * sizeof(float)));
    attend(device_->queue(), shape,
           {qkv.address, y, log_sums, bytes(attention_scratch_bytes(*device_, shape, false))});
    attend_backward(device_->queue(), shape,
                    {qkv.address, y, log_sums, dy.address, dqkv,
                     bytes(attention_scratch_bytes(*device_, shape, true))});
    const PlainHeads plain(shape, qkv.values, dy.values);
    EXPECT_LT(roundings_apart(y, shape.dtype, plain.y), roundings);
    EXPECT_LT(roundings_apart(dqkv, shape.dtype, plain.dqkv), roundings);
  }

  std::unique_ptr<Device> device_;
  std::list<Memory> memory_;
  Random random_{1, 0, 0, "products"};
};

// Three values are rounded on the way to a gradient: the result, the shares and the gradient.
constexpr double kAttentionRoundings = 3;

TEST_P(Products, AttentionEqualsItsDefinitionAtEveryEdgeOfATile) {
  std::vector<AttentionShape> shapes{
      {2, 1, 2, 32},  {2, 17, 2, 64},  {1, 64, 1, 32, DType::f32, 0.1F},
      {1, 97, 2, 32}, {1, 130, 1, 64}, {3, 9, 2, 24},
      {1, 5, 1, 256}};
  // The CPU's blocks are larger.
  if (GetParam() == testing::Executor::cpu) shapes.push_back({1, 301, 1, 8});
  for (const DType dtype : device_->info().dtypes) {
    for (AttentionShape shape : shapes) {
      shape.dtype = dtype;
      expect_attention(shape, noise(3 * shape.sequences * shape.tokens * shape.channels(), dtype),
                       kAttentionRoundings);
    }
  }
}

TEST_P(Products, AttentionTakesScoresFarFromZero) {
  for (const DType dtype : device_->info().dtypes) {
    for (const double sign : {-1, 1}) {
      // One channel adds 200 to every score, or takes it away. Padding would score 0.
      const auto value = [&](Index i, double normal) {
        if (i % 96 == 0) return 1024 * sign;
        return i % 96 == 32 ? 1.125 : normal;
      };
      // A score of that size is rounded 256 times as coarsely, which only fp32 can notice.
      expect_attention({1, 37, 1, 32, dtype}, noise(Index{37} * 96, dtype, value),
                       dtype == DType::f32 ? 256 : kAttentionRoundings);
    }
  }
}

TEST_P(Products, MatmulEqualsItsDefinitionInEachForm) {
  std::vector<MatmulShape> shapes{{2, 1, 1, 1}, {2, 67, 9, 33}, {1, 5, 66, 70}};
  if (GetParam() == testing::Executor::cpu) shapes.push_back({1, 515, 3, 2});
  for (const DType dtype : device_->info().dtypes) {
    for (Index form = 0; form < 4 * std::ssize(shapes); ++form) {
      MatmulShape shape = shapes[form / 4];
      shape.left_transposed = form % 2 == 1;
      shape.right_transposed = form % 4 > 1;
      shape.dtype = dtype;
      const Index rows = shape.rows;
      const Index columns = shape.columns;
      const Index terms = shape.terms;
      const Noise left = noise(shape.matrices * rows * terms, dtype);
      const Noise right = noise(shape.matrices * terms * columns, dtype);
      Doubles expected(shape.matrices * rows * columns);
      for (Index i = 0; i < std::ssize(expected); ++i) {
        const double* a = &left.values[i / columns / rows * rows * terms];
        const double* b = &right.values[i / columns / rows * terms * columns];
        const Index row = i / columns % rows;
        const Index column = i % columns;
        for (Index t = 0; t < terms; ++t) {
          expected[i] += a[shape.left_transposed ? t * rows + row : row * terms + t] *
                         b[shape.right_transposed ? column * terms + t : t * columns + column];
        }
      }
      void* result = bytes(expected.size() * sizeof(float));
      matmul(device_->queue(), shape,
             {left.address, right.address, result, bytes(matmul_scratch_bytes(*device_, shape))});
      EXPECT_LT(roundings_apart(result, dtype, expected), 1) << form << ", " << to_string(dtype);
    }
  }
}

LOCKSTEP_ON_EACH_DEVICE(Products);

}  // namespace
}  // namespace lockstep::device
