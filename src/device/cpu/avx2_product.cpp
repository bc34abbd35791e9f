#include "device/cpu/matrix_product.hpp"

#if defined(__AVX2__) && defined(__FMA__)

#include <oneapi/dnnl/dnnl.hpp>

#include "device/cpu/avx2_operands.hpp"

// This gains over oneDNN in two ways. A convolution's products are thin and their operands come
// from memory, so each block's are fetched during the block before. And zeros are skipped.
namespace lockstep::device::cpu {
namespace avx2 {
namespace {

constexpr Index kPanelsSize = kBlockColumns / kPanelColumns * kPanelSize;
static_assert(kPanelsSize + kGroupScratch <= kProductScratch);

/// Which factor has zeros worth skipping.
enum class Zeros { few, in_left, in_right };

class BlockedProduct {
 public:
  BlockedProduct(const Factor& left, const Factor& right, Index terms, const Product& product,
                 Zeros zeros)
      : left_(left), right_(right), terms_(terms), product_(product), zeros_(zeros) {
    if (zeros != Zeros::in_right) return;
    // Only the left factor's zeros can be skipped, so the whole product is transposed.
    std::swap(left_, right_);
    left_.transposed = !left_.transposed;
    right_.transposed = !right_.transposed;
    std::swap(product_.rows, product_.columns);
  }

  void run(float* scratch) const {
    Block block{0, run_from(0, kBlockColumns, product_.columns),
                run_from(0, kTermsInBlock, terms_)};
    for (; block.matrix < product_.count; block = after(block)) run_block(block, scratch);
  }

 private:
  /// Of the right factor.
  struct Block {
    Index matrix;
    Range columns;
    Range terms;
  };

  static Range run_from(Index begin, Index most, Index end) {
    return {begin, std::min(end, begin + most)};
  }

  Block after(Block block) const {
    block.terms = run_from(block.terms.end % terms_, kTermsInBlock, terms_);
    if (block.terms.begin > 0) return block;
    block.columns = run_from(block.columns.end % product_.columns, kBlockColumns, product_.columns);
    if (block.columns.begin == 0) ++block.matrix;
    return block;
  }

  // Both are empty after the last block.
  Region right_region(const Block& block) const {
    if (block.matrix == product_.count) return {};
    return Region::of(right_, block.matrix, block.terms, block.columns);
  }
  Region left_region(const Block& block, Index first_row) const {
    if (block.matrix == product_.count) return {};
    return Region::of(left_, block.matrix, run_from(first_row, kGroupRows, product_.rows),
                      block.terms);
  }

  void run_block(const Block& block, float* scratch) const {
    copy_panels(right_region(block), right_.transposed, scratch);
    const bool turned = zeros_ == Zeros::in_right;
    const Index stride = product_.stride;
    const Block next = after(block);
    const Region next_panels = right_region(next);
    const Index groups = ceil_div(product_.rows, kGroupRows);
    for (Index i = 0; i < groups; ++i) {
      const Index row = i * kGroupRows;
      const Index column = block.columns.begin;
      const Range share = even_part(next_panels.height, groups, i);
      const Group group{
          .rows = left_region(block, row),
          .rows_transposed = left_.transposed,
          .panels = scratch,
          .columns = block.columns.size(),
          .result = product_.values + block.matrix * product_.step +
                    (turned ? column * stride + row : row * stride + column),
          .stride = stride,
          .result_transposed = turned,
          .accumulates = product_.accumulates || block.terms.begin > 0,
          .next_rows = i + 1 < groups ? left_region(block, row + kGroupRows) : left_region(next, 0),
          .next_panels = {next_panels.at(share.begin, 0), next_panels.stride, share.size(),
                          next_panels.width}};
      (zeros_ == Zeros::few ? multiply_dense : multiply_sparse)(group, scratch + kPanelsSize);
    }
  }

  Factor left_;
  Factor right_;
  Index terms_;
  Product product_;
  Zeros zeros_;
};

/// By a sample along the diagonal. It decides only the speed, since both kernels give equal sums.
bool has_many_zeros(const Region& factor) {
  constexpr Index kPlaces = 32;
  const Index width = std::min(factor.width, kPanelColumns);
  Index zeros = 0;
  for (Index i = 0; i < kPlaces; ++i) {
    // Even steps could all land on the edges of images.
    const Index y = (i * factor.height / kPlaces + i) % factor.height;
    const float* first = factor.at(y, i * (factor.width - width) / kPlaces);
    zeros += std::count(first, first + width, 0.0F);
  }
  // Below this share, the lists cost more than they save.
  constexpr Index kPercent = 42;
  return 100 * zeros >= kPercent * kPlaces * width;
}

Zeros zeros_in(const Factor& left, const Factor& right, Index terms, const Product& product) {
  // Thinner products are bound by memory.
  const auto takes = [&](Index columns) {
    return terms >= 128 && columns >= 128 && columns % kSparseColumns == 0;
  };
  if (takes(product.columns) &&
      has_many_zeros(Region::of(left, 0, {0, product.rows}, {0, terms}))) {
    return Zeros::in_left;
  }
  if (takes(product.rows) &&
      has_many_zeros(Region::of(right, 0, {0, terms}, {0, product.columns}))) {
    return Zeros::in_right;
  }
  return Zeros::few;
}

}  // namespace
}  // namespace avx2

bool multiply_with_avx2(const Factor& left, const Factor& right, Index terms,
                        const Product& product, float* scratch) {
  // Where there are wider vectors, oneDNN uses them.
  static const bool widest = dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2;
  // Fewer rows do not repay the copy of the right factor.
  const bool pays = product.rows >= 32 && is_large_product(product.rows, product.columns, terms);
  if (!widest || !pays || product.columns % avx2::kPanelColumns != 0) return false;
  const avx2::Zeros zeros = avx2::zeros_in(left, right, terms, product);
  avx2::BlockedProduct(left, right, terms, product, zeros).run(scratch);
  return true;
}

}  // namespace lockstep::device::cpu

#else

bool lockstep::device::cpu::multiply_with_avx2(const Factor&, const Factor&, Index, const Product&,
                                               float*) {
  return false;
}

#endif
