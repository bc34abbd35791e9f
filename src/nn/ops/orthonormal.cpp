#include "nn/ops/orthonormal.hpp"

#include <cmath>

#include "lockstep/device/kernels/map.hpp"

// Cholesky QR: with PᵀP = LLᵀ, the columns of PL⁻ᵀ are orthonormal. It takes three launches for all
// matrices together, where Gram-Schmidt takes two for each column. It squares the condition number,
// which double precision makes up for.
namespace lockstep::nn {
namespace {

using graph::Binder;
using graph::Operand;

/// A share of a column's squared length. If less lies outside the earlier columns, that is fp32's
/// noise.
constexpr double kLeastNewShare = 1e-10;

/// The lower triangles of PᵀP.
struct FormGram {
  const TallMatrix* matrices;
  const float* data;
  Index columns;
  double* grams;

  LOCKSTEP_HD void operator()(Index entry) const {
    const Index i = entry / columns % columns;
    const Index j = entry % columns;
    if (j > i) return;
    const TallMatrix matrix = matrices[entry / (columns * columns)];
    const float* row = data + matrix.offset;
    double sum = 0;
    for (Index r = 0; r < matrix.rows; ++r, row += columns) sum += double{row[i]} * row[j];
    grams[entry] = sum;
  }
};

/// Turns each into L, with its diagonal inverted, and zero there for a column that is dropped.
struct Factorize {
  Index columns;
  double* grams;
  float* kept;

  LOCKSTEP_HD void operator()(Index matrix) const {
    double* factor = grams + matrix * columns * columns;
    for (Index i = 0; i < columns; ++i) {
      double* row = factor + i * columns;
      double rest = row[i];
      for (Index j = 0; j < i; ++j) {
        const double* above = factor + j * columns;
        double sum = row[j];
        for (Index k = 0; k < j; ++k) sum -= row[k] * above[k];
        row[j] = sum * above[j];
        rest -= row[j] * row[j];
      }
      const bool is_new = rest > kLeastNewShare * row[i];
      row[i] = is_new ? 1 / sqrt(rest) : 0;
      kept[matrix * columns + i] = is_new ? 1 : 0;
    }
  }
};

struct Row {
  Index offset;
  Index matrix;
};

struct SolveRow {
  const Row* rows;
  const double* factors;
  Index columns;
  float* data;

  LOCKSTEP_HD void operator()(Index index) const {
    float* row = data + rows[index].offset;
    const double* factor = factors + rows[index].matrix * columns * columns;
    device::Array<double, kMostColumns> solved;
    for (Index i = 0; i < columns; ++i, factor += columns) {
      double sum = row[i];
      for (Index k = 0; k < i; ++k) sum -= factor[k] * solved[k];
      solved[i] = sum * factor[i];
      row[i] = static_cast<float>(solved[i]);
    }
  }
};

}  // namespace

Operand orthonormalize(graph::Lowering& lower, const Operand& data,
                       const std::vector<TallMatrix>& matrices, Index columns) {
  if (columns > kMostColumns) throw Failure("{} columns are too many to orthonormalise", columns);
  const Index count = std::ssize(matrices);
  std::vector<Row> all_rows;
  for (Index i = 0; i < count; ++i) {
    for (Index row = 0; row < matrices[i].rows; ++row) {
      all_rows.push_back({matrices[i].offset + row * columns, i});
    }
  }
  const Index row_count = std::ssize(all_rows);
  const Operand rows = lower.table(all_rows);
  const Operand table = lower.table(matrices);
  const Operand grams = lower.temporary(DType::f64, {count, columns, columns});
  const Operand kept = lower.temporary(DType::f32, {count, columns});
  lower.launch("orthonormalize", [=](Binder& on) {
    auto* values = on.write<float>(data);
    auto* factors = on.write<double>(grams);
    device::for_each(on.queue(), grams.size(),
                     FormGram{on.read<TallMatrix>(table), values, columns, factors});
    device::for_each(on.queue(), count, Factorize{columns, factors, on.write<float>(kept)});
    device::for_each(on.queue(), row_count, SolveRow{on.read<Row>(rows), factors, columns, values});
  });
  return kept;
}

}  // namespace lockstep::nn
