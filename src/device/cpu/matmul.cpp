#include "device/cpu/scratch_matrix.hpp"
#include "device/products.hpp"

namespace lockstep::device::cpu {
namespace {

/// One product, by one thread.
class MatmulPiece {
 public:
  MatmulPiece(const MatmulShape& shape, void* scratch)
      : shape_(shape),
        space_(scratch),
        left_(factor(shape.rows, shape.terms, shape.left_transposed)),
        right_(factor(shape.terms, shape.columns, shape.right_transposed)),
        result_(space_.matrix(shape.rows, shape.columns)),
        panels_(space_.floats(product_scratch(shape.rows, shape.columns, shape.terms))) {}

  std::size_t bytes() const { return space_.bytes(); }

  template <class T>
  void run(const MatmulOperands& operands, Index index) const {
    left_.take(static_cast<const T*>(operands.left), index);
    right_.take(static_cast<const T*>(operands.right), index);
    for (Index row = 0; row < shape_.rows; row += kLargestSide) {
      for (Index column = 0; column < shape_.columns; column += kLargestSide) {
        multiply(
            left_.from(row, 0), right_.from(0, column), shape_.terms,
            {result_.row(row) + column, result_.stride, std::min(kLargestSide, shape_.rows - row),
             std::min(kLargestSide, shape_.columns - column)},
            panels_);
      }
    }
    copy_scaled(result_.values, result_.stride,
                static_cast<T*>(operands.result) + index * shape_.rows * shape_.columns,
                shape_.columns, shape_.rows, shape_.columns);
  }

 private:
  struct CopiedFactor {
    ScratchMatrix copy;
    /// As it is stored.
    Index height;
    Index width;
    bool transposed;

    template <class T>
    void take(const T* all, Index index) const {
      copy_scaled(all + index * height * width, width, copy.values, copy.stride, height, width);
    }
    Factor from(Index row, Index column) const {
      if (transposed) std::swap(row, column);
      return {copy.row(row) + column, copy.stride, transposed};
    }
  };

  CopiedFactor factor(Index rows, Index columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    return {space_.matrix(rows, columns), rows, columns, transposed};
  }

  MatmulShape shape_;
  ScratchSpace space_;
  CopiedFactor left_;
  CopiedFactor right_;
  ScratchMatrix result_;
  float* panels_;
};

}  // namespace

std::size_t matmul_scratch_bytes(const MatmulShape& shape) {
  return MatmulPiece(shape, nullptr).bytes();
}

void matmul(const Queue& queue, const MatmulShape& shape, const MatmulOperands& operands) {
  with_activation_type(shape.dtype, [&]<class T>(T) {
    share_pieces(queue, shape.matrices, operands.scratch, matmul_scratch_bytes(shape),
                 [&](Index i, void* scratch) { MatmulPiece(shape, scratch).run<T>(operands, i); });
  });
}

}  // namespace lockstep::device::cpu
