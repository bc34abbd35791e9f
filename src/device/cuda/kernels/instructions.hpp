#pragma once

#include <cstdint>
#include <type_traits>

#include "lockstep/device/kernels/pack.hpp"

/// The instructions that products on tensor cores are made of, as one interface from sm_75 up.
namespace lockstep::device::cuda {

#ifdef __CUDA_ARCH__
inline constexpr int kArchitecture = __CUDA_ARCH__ / 10;
#else
inline constexpr int kArchitecture = 0;
#endif

/// sm_75 has neither bf16 nor asynchronous copies.
template <class T>
constexpr bool multiplies(int architecture) {
  return architecture >= (std::is_same_v<T, BFloat16> ? 80 : 75);
}
constexpr bool copies_ahead(int architecture) {
  return architecture >= 80;
}

/// kWide 16-bit values: the unit in which tiles are copied and laid out.
using Cell = uint4;

/// A byte's place in shared memory, as these instructions take it.
using SharedAddress = unsigned;

__device__ __forceinline__ SharedAddress address_of(const Cell* cell) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(cell));
}

template <class T>
__device__ __forceinline__ T* shared_at(SharedAddress address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

/// `base` plus `row` times `row_bytes`, in one instruction. In a loop, the compiler would widen a
/// factor beforehand, and then need four.
__device__ __forceinline__ const void* row_at(const void* base, int row, int row_bytes) {
  const void* address;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(row), "r"(row_bytes), "l"(base));
  return address;
}

/// Starts to copy a cell to shared memory. Unless `present`, it reads nothing and writes zeros.
__device__ __forceinline__ void start_copy(SharedAddress target, const void* source, bool present) {
  if constexpr (copies_ahead(kArchitecture)) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :
                 : "r"(target), "l"(source), "r"(present ? 16 : 0)
                 : "memory");
  } else {
    *shared_at<Cell>(target) = present ? __ldcg(static_cast<const Cell*>(source)) : Cell{};
  }
}

__device__ __forceinline__ void end_group_of_copies() {
  if constexpr (copies_ahead(kArchitecture)) asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all but the last `Pending` groups of this thread's copies.
template <int Pending>
__device__ __forceinline__ void await_copies() {
  if constexpr (copies_ahead(kArchitecture)) {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  }
}

/// A thread's part of four 8 x 8 matrices: two neighbours from row lane / 4 of each.
using Fragment = Array<std::uint32_t, 4>;

/// Lanes 8m to 8m + 7 name the rows of matrix m.
template <bool Transposed>
__device__ __forceinline__ Fragment load_matrices(SharedAddress row) {
  Fragment f;
  if constexpr (Transposed) {  // NOLINT(bugprone-branch-clone): it does not read the assembly.
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row)
                 : "memory");
  }
  return f;
}

/// Adds the product of 16 x 16 and 16 x 8 to `sums`, whose halves are 8 rows apart.
template <class T>
__device__ __forceinline__ void multiply_add(Array<float, 4>& sums, const Fragment& left,
                                             std::uint32_t near, std::uint32_t far) {
#define LOCKSTEP_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#define LOCKSTEP_FACTORS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(near), "r"(far)
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not read the assembly.
  if constexpr (std::is_same_v<T, BFloat16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : LOCKSTEP_SUMS
        : LOCKSTEP_FACTORS);
  } else if constexpr (kArchitecture >= 80) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : LOCKSTEP_SUMS
        : LOCKSTEP_FACTORS);
  } else {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
        : LOCKSTEP_SUMS
        : LOCKSTEP_FACTORS);
  }
#undef LOCKSTEP_SUMS
#undef LOCKSTEP_FACTORS
}

}  // namespace lockstep::device::cuda
