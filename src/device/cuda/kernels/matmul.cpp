#include <cmath>

#include "lockstep/device/kernels/map.hpp"

#include "device/cuda/kernels/implicit.hpp"
#include "device/cuda/kernels/tile_product.hpp"
#include "device/products.hpp"

// Both factors are first copied with their terms side by side, so one kernel serves every shape.
namespace lockstep::device::cuda {
namespace {

constexpr int kMatmulTile = 64;
static_assert(kMatmulTerms == kStepDepth);

/// Writes [matrix, side, padded terms].
template <class T>
struct TermsSideBySide {
  const T* factor;
  unsigned side;
  Index terms;
  Index padded;
  bool terms_last;
  T* copy;

  template <int W>
  LOCKSTEP_HD void at(Index line, Index first) const {
    const Index place = static_cast<unsigned>(line) % side;
    const T* matrix = factor + (line - place) * terms;
    store(copy + line * padded + first, generate<W>([&](int k) {
            const Index term = first + k;
            const Index i = terms_last ? place * terms + term : term * side + place;
            return term < terms ? to_float(matrix[i]) : 0.0F;
          }));
  }
};

template <class T>
struct CopiedFactors {
  const T* left;
  const T* right;
  unsigned rows;
  unsigned columns;
  int terms;
  T* result;

  /// One element, without tensor cores.
  LOCKSTEP_HD void operator()(Index i) const {
    const Index line = static_cast<unsigned>(i) / columns;
    const T* across = left + line * terms;
    const T* down = right + (line / rows * columns + (i - line * columns)) * terms;
    float sum = 0;
    for (int term = 0; term < terms; term += kWide) {
      const auto a = load<kWide>(across + term);
      const auto b = load<kWide>(down + term);
      LOCKSTEP_UNROLL
      for (int k = 0; k < kWide; ++k) sum = fmaf(a[k], b[k], sum);
    }
    result[i] = from_float<T>(sum);
  }
};

template <class T>
class MatmulTile {
 public:
  using Product = TileProduct<T, kMatmulTile, kMatmulTile, Along::depth, Along::depth>;
  using Tile = typename Product::Left;

  __device__ explicit MatmulTile(const CopiedFactors<T>& in) : terms_(in.terms) {
    const unsigned across = (in.columns + kMatmulTile - 1) / kMatmulTile;
    const unsigned down = (in.rows + kMatmulTile - 1) / kMatmulTile;
    const Index matrix = blockIdx.x / across / down;
    const unsigned row = blockIdx.x / across % down * kMatmulTile;
    const unsigned column = blockIdx.x % across * kMatmulTile;
    rows_ = static_cast<int>(in.rows - row);
    columns_ = static_cast<int>(in.columns - column);
    left_ = in.left + (matrix * in.rows + row) * in.terms;
    right_ = in.right + (matrix * in.columns + column) * in.terms;
    result_ = in.result + (matrix * in.rows + row) * in.columns + column;
    pitch_ = in.columns;
  }

  __device__ __forceinline__ void run(SharedAddress shared) const {
    Product product;
    product.multiply(shared, terms_, rows_, columns_, *this);
    product.for_each_pair([&](int row, int column, float first, float second) {
      if (row >= rows_) return;
      if (column < columns_) result_[row * pitch_ + column] = from_float<T>(first);
      if (column + 1 < columns_) result_[row * pitch_ + column + 1] = from_float<T>(second);
    });
  }

  __device__ __forceinline__ void copy(int k, int /*stage*/, SharedAddress left,
                                       SharedAddress right) const {
    LOCKSTEP_UNROLL
    for (int i = 0; i < Tile::kShare; ++i) {
      const Index place = Index{Tile::side(i)} * terms_ + k + Tile::depth(i);
      start_copy(Tile::slot(left, i), left_ + place, Tile::side(i) < rows_);
      start_copy(Tile::slot(right, i), right_ + place, Tile::side(i) < columns_);
    }
  }

  __device__ void arrived(int /*k*/, int /*stage*/, SharedAddress /*left*/) const {}

 private:
  int terms_;
  int rows_;
  int columns_;
  Index pitch_;
  const T* left_;
  const T* right_;
  T* result_;
};

template <class T>
__global__ void __launch_bounds__(kTileThreads) matmul_kernel(const CopiedFactors<T> in) {
  __shared__ __align__(128) Cell cells[MatmulTile<T>::Product::kPipelineBytes / kCellBytes];
  await_earlier_kernels();
  if constexpr (multiplies<T>(kArchitecture)) MatmulTile<T>(in).run(address_of(cells));
}

}  // namespace

void matmul(const Queue& queue, const MatmulShape& shape, const MatmulOperands& operands) {
  with_activation_type(shape.dtype, [&]<class T>(T) {
    const Index padded = round_up(shape.terms, kMatmulTerms);
    const auto rows = static_cast<unsigned>(shape.rows);
    const auto columns = static_cast<unsigned>(shape.columns);
    T* left = static_cast<T*>(operands.scratch);
    T* right = left + shape.matrices * rows * padded;
    map(queue, shape.matrices * rows, padded,
        TermsSideBySide<T>{static_cast<const T*>(operands.left), rows, shape.terms, padded,
                           !shape.left_transposed, left});
    map(queue, shape.matrices * columns, padded,
        TermsSideBySide<T>{static_cast<const T*>(operands.right), columns, shape.terms, padded,
                           shape.right_transposed, right});
    const CopiedFactors<T> factors{
        left, right, rows, columns, static_cast<int>(padded), static_cast<T*>(operands.result)};
    if constexpr (sizeof(T) == 2) {
      if (has_tensor_core_code(shape.dtype)) {
        const Index tiles = ceil_div(rows, kMatmulTile) * ceil_div(columns, kMatmulTile);
        return launch_kernel(queue, reinterpret_cast<const void*>(matmul_kernel<T>),
                             {{shape.matrices * tiles, 1, 1}, kTileThreads}, &factors);
      }
    }
    for_each(queue, shape.matrices * rows * columns, factors);
  });
}

}  // namespace lockstep::device::cuda
