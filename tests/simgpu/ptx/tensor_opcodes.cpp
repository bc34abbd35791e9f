// What matrix products on tensor cores are made of: cp.async, ldmatrix and mma.sync.

#include <algorithm>

#include <immintrin.h>

#include "simgpu/core/counts.hpp"
#include "simgpu/ptx/access.hpp"
#include "simgpu/ptx/access_counts.hpp"
#include "simgpu/ptx/tensor_core.hpp"

namespace simgpu::ptx {
namespace {

void require_whole_warp(Mask lanes) {
  if (lanes != kAllLanes) fail(cudaErrorIllegalInstruction, "it needs all 32 lanes of the warp");
}

/// Slots: the shared address, the global address, and how many bytes are read. The rest are zeros.
template <u32 kBytes>
void start_copy(Warp& warp, const Instruction& in, Mask lanes) {
  Access global(warp, Space::global);
  Access shared(warp, Space::shared);
  const u64* targets = warp.at<u64>(in.slots[0]);
  const u64* sources = warp.at<u64>(in.slots[1]);
  const u32* sizes = warp.at<u32>(in.slots[2]);
  LateCopy& copy = warp.late_copies.emplace_back();
  copy.lanes = lanes;
  copy.bytes = kBytes;
  copy.groups = warp.committed_groups;
  std::copy_n(targets, kLanes, copy.targets.begin());
  for_lanes(lanes, [&](int lane) {
    const u32 present = sizes[lane];
    if (present == kBytes) {
      std::memcpy(copy.data[lane].data(), global.read(lane, sources[lane], kBytes), kBytes);
    } else if (present > kBytes || (present > 0 && sources[lane] % kBytes != 0)) {
      fail(cudaErrorMisalignedAddress, "a source that is too long or misaligned");
    } else {
      for (u32 i = 0; i < present; ++i)
        copy.data[lane][i] = *global.read(lane, sources[lane] + i, 1);
    }
    constexpr std::array<u64, 2> kNotYet{~u64{0}, ~u64{0}};
    shared.write(lane, targets[lane], kNotYet.data(), kBytes);
  });
}

void commit_copies(Warp& warp, const Instruction&, Mask lanes) {
  for_lanes(lanes, [&](int lane) { ++warp.committed_groups[lane]; });
}

template <u32 kBytes>
void land_copy(Warp& warp, const LateCopy& copy, Mask lanes) {
  Access shared(warp, Space::shared);
  for_lanes(lanes, [&](int lane) {
    shared.write(lane, copy.targets[lane], copy.data[lane].data(), kBytes);
  });
}

/// All but the latest `number` groups.
void land_copies(Warp& warp, const Instruction& in, Mask lanes) {
  const auto latest = static_cast<u32>(in.number);
  for (LateCopy& copy : warp.late_copies) {
    Mask due = 0;
    for (u32 i = 0; i < kLanes; ++i)
      due |= Mask{warp.committed_groups[i] - copy.groups[i] > latest} << i;
    due &= lanes & copy.lanes;
    std::array{land_copy<4>, land_copy<8>, land_copy<16>}[copy.bytes / 8](warp, copy, due);
    copy.lanes &= ~due;
  }
  while (!warp.late_copies.empty() && warp.late_copies.front().lanes == 0)
    warp.late_copies.pop_front();
}

Slot address_of(Decoder& d, const Place& place) {
  if (place.offset == 0) return place.base;
  return d.compute([](u64 a, u64 b) { return a + b; }, place.base, d.constant(place.offset, true));
}

void copy_async(Decoder& d) {
  if (!d.take("async")) d.refuse();
  const int kind = d.take_any({"commit_group", "wait_all", "wait_group"});
  if (kind == 0 || kind == 1) d.emit(commit_copies, {});
  if (kind >= 1) d.emit(land_copies, {}).number = kind == 1 ? 0 : literal(d.operands.at(0));
  if (kind >= 0) return;
  if (d.take_any({"ca", "cg"}) < 0 || d.take_any({"shared", "shared::cta"}) < 0 ||
      !d.take("global")) {
    d.refuse();
  }
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  const Place target = d.place(d.operands.at(0), Space::shared);
  const Place source = d.place(d.operands.at(1), Space::global);
  const u64 bytes = literal(d.operands.at(2));
  if (bytes != 4 && bytes != 8 && bytes != 16) d.refuse();
  const std::string& last = d.operands.back();
  const Slot present = d.is_predicate(last)
                           ? d.compute([](bool ignored, u32 all) { return ignored ? 0 : all; },
                                       d.source(last, kPredicate), d.constant(bytes))
                           : d.source(last, kU32);
  emit_access_count(d, source, present);
  emit_access_count(d, target, d.constant(bytes));
  d.emit(std::array{start_copy<4>, start_copy<8>, start_copy<16>}[bytes / 8],
         {address_of(d, target), address_of(d, source), present});
}

/// Of 8 x 8 elements of 16 bits. Each of three rounds interleaves the two halves of the rows.
void transpose_rows(__m128i (&rows)[8]) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    __m128i mixed[8];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] = _mm_unpacklo_epi16(rows[i], rows[i + 4]);
      mixed[2 * i + 1] = _mm_unpackhi_epi16(rows[i], rows[i + 4]);
    }
    std::memcpy(rows, mixed, sizeof(mixed));
  }
}

/// Slots: a register for each 8 x 8 matrix, the addresses of the rows, the members. Four lanes
/// of a register hold a row.
template <Space kSpace, bool kTransposed>
void load_matrices(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(lanes);
  Access access(warp, kSpace);
  const std::size_t matrices = in.slots.size() - 2;
  const u64* addresses = warp.at<u64>(in.slots[matrices]);
  for (std::size_t matrix = 0; matrix < matrices; ++matrix) {
    __m128i rows[8];
    for (int row = 0; row < 8; ++row) {
      const int lane = 8 * matrix + row;
      std::memcpy(&rows[row], access.read(lane, addresses[lane] + in.number, 16), 16);
    }
    if (kTransposed) transpose_rows(rows);
    auto* target = warp.at<std::byte>(in.slots[matrix]);
    for (int row = 0; row < 8; ++row) std::memcpy(target + 16 * row, &rows[row], 16);
  }
}

void load_matrix(Decoder& d) {
  if (!d.take("sync") || !d.take("aligned") || !d.take("m8n8") ||
      d.take_any({"x1", "x2", "x4"}) < 0)
    d.refuse();
  const bool shared = d.take_any({"shared", "shared::cta"}) >= 0;
  const Place place = d.place(d.operands.at(1), shared ? Space::shared : Space::generic);
  std::vector<Slot> slots;
  for (const std::string& result : elements_of(d.operands.at(0)))
    slots.push_back(d.target(result, kB32));
  if (counting()) {
    emit_access_count(d, place,
                      d.compute([](u32 lane, u32 rows) { return lane < rows ? 16U : 0U; },
                                d.source("%laneid", kU32), d.constant(8 * slots.size())));
  }
  slots.insert(slots.end(), {place.base, d.constant(kAllLanes)});
  constexpr Handler kHandlers[2][2]{
      {load_matrices<Space::generic, false>, load_matrices<Space::generic, true>},
      {load_matrices<Space::shared, false>, load_matrices<Space::shared, true>}};
  Instruction& instruction =
      d.emit(kHandlers[place.space == Space::shared ? 1 : 0][d.take("trans") ? 1 : 0], slots);
  instruction.number = place.offset;
  instruction.flow = Flow::together;
}

/// Slots: the registers of D, A, B and C, then the members. `number` is a planted error.
template <int K, bool kBfloat>
void multiply_tiles(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(lanes);
  const Slot* slot = &in.slots[4];
  Fragments fragments;
  fragments.depth = K;
  fragments.bfloat = kBfloat;
  for (int i = 0; i < K / 4; ++i) fragments.a[i] = warp.at<u32>(*slot++);
  for (int i = 0; i < K / 8; ++i) fragments.b[i] = warp.at<u32>(*slot++);
  for (auto& sums : fragments.sums) std::memcpy(sums, warp.at<float>(*slot++), sizeof(sums));
  multiply_fragments(gpu().tensor_core, fragments);
  if (in.number != 0) fragments.sums[0][0] += static_cast<float>(in.number);
  for (int i = 0; i < 4; ++i)
    std::memcpy(warp.at<float>(in.slots[i]), fragments.sums[i], sizeof(fragments.sums[i]));
}

void multiply_matrices(Decoder& d) {
  const int shape = d.take_any({"m16n8k8", "m16n8k16"});
  if (shape < 0 || !d.take("sync") || !d.take("aligned") || !d.take("row") || !d.take("col") ||
      d.types.size() != 4 || d.types[0] != kF32 || d.types[3] != kF32 || !d.types[1].is_float() ||
      d.types[1].size != 16) {
    d.refuse();
  }
  std::vector<Slot> slots;
  for (std::size_t operand = 0; operand < 4; ++operand) {
    for (const std::string& name : elements_of(d.operands.at(operand))) {
      slots.push_back(operand == 0 ? d.target(name, kF32) : d.source(name, kB32));
    }
  }
  slots.push_back(d.constant(kAllLanes));
  constexpr Handler kHandlers[2][2]{{multiply_tiles<8, false>, multiply_tiles<8, true>},
                                    {multiply_tiles<16, false>, multiply_tiles<16, true>}};
  Instruction& instruction = d.emit(kHandlers[shape][d.types[1].kind == Type::bfloat], slots);
  instruction.number = planted("wrong-mma") ? 1 : 0;
  instruction.flow = Flow::together;
  instruction.is_mma = true;
}

}  // namespace

void add_tensor_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["cp"] = copy_async;
  opcodes["ldmatrix"] = load_matrix;
  opcodes["mma"] = multiply_matrices;
}

}  // namespace simgpu::ptx
