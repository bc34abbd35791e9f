// What matrix products on tensor cores are made of: cp.async, ldmatrix and mma.sync.

#include <algorithm>

#include "simgpu/core/half.hpp"
#include "simgpu/ptx/access.hpp"
#include "simgpu/ptx/decoder.hpp"

namespace simgpu::ptx {
namespace {

void require_whole_warp(Mask lanes) {
  if (lanes != kAllLanes) fail(cudaErrorIllegalInstruction, "it needs all 32 lanes of the warp");
}

/// Slots: the shared address, the global address, the size, and how much of that is read.
void start_copy(Warp& warp, const Instruction& in, Mask lanes) {
  Access global(warp, Space::global);
  Access shared(warp, Space::shared);
  for_lanes(lanes, [&](int lane) {
    LateCopy copy{lane, warp.committed_groups[lane], warp.at<u64>(in.slots[0])[lane],
                  warp.at<u32>(in.slots[2])[lane]};
    const Address source = warp.at<u64>(in.slots[1])[lane];
    const std::size_t present = warp.at<u32>(in.slots[3])[lane];
    if (present > copy.bytes || (present > 0 && source % copy.bytes != 0)) {
      fail(cudaErrorMisalignedAddress, "a source that is too long or misaligned");
    }
    const std::size_t piece = present == copy.bytes ? present : 1;
    for (std::size_t i = 0; i < present; i += piece) {
      std::memcpy(&copy.data[i], global.read(lane, source + i, piece), piece);
    }
    constexpr std::array<u64, 2> kNotYet{~u64{0}, ~u64{0}};
    shared.write(lane, copy.target, kNotYet.data(), copy.bytes);
    warp.late_copies.push_back(copy);
  });
}

void commit_copies(Warp& warp, const Instruction&, Mask lanes) {
  for_lanes(lanes, [&](int lane) { ++warp.committed_groups[lane]; });
}

/// All but the latest `number` groups.
void land_copies(Warp& warp, const Instruction& in, Mask lanes) {
  Access shared(warp, Space::shared);
  std::erase_if(warp.late_copies, [&](const LateCopy& copy) {
    const bool due =
        (lanes >> copy.lane & 1U) != 0 && copy.group + in.number < warp.committed_groups[copy.lane];
    if (due) shared.write(copy.lane, copy.target, copy.data.data(), copy.bytes);
    return due;
  });
}

Slot address_of(Decoder& d, std::size_t operand, Space space) {
  const Place place = d.place(d.operands.at(operand), space);
  return d.compute([](u64 a, u64 b) { return a + b; }, place.base, d.constant(place.offset, true));
}

void copy_async(Decoder& d) {
  if (!d.take("async")) d.refuse();
  const int kind = d.take_any({"commit_group", "wait_all", "wait_group"});
  if (kind == 0 || kind == 1) d.emit(commit_copies, {});
  if (kind >= 1) d.emit(land_copies, {}).number = kind == 1 ? 0 : literal(d.operands.at(0));
  if (kind >= 0) return;
  if (d.take_any({"ca", "cg"}) < 0 || d.take_any({"shared", "shared::cta"}) < 0 ||
      !d.take("global") || d.operands.back().starts_with("%p")) {
    d.refuse();
  }
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  d.emit(start_copy, {address_of(d, 0, Space::shared), address_of(d, 1, Space::global),
                      d.source(2, kU32), d.source(d.operands.size() - 1, kU32)});
}

/// Slots: a register for each 8 x 8 matrix, the addresses of the rows, the members.
void load_matrices(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(lanes);
  Access access(warp, in.space);
  const std::size_t matrices = in.slots.size() - 2;
  for (std::size_t matrix = 0; matrix < matrices; ++matrix) {
    std::uint16_t rows[8][8];
    for (int row = 0; row < 8; ++row) {
      const int lane = 8 * matrix + row;
      std::memcpy(rows[row], access.read(lane, warp.at<u64>(in.slots[matrices])[lane], 16), 16);
    }
    const auto element = [&](int row, int column) -> u32 {
      return in.number != 0 ? rows[column][row] : rows[row][column];
    };
    for (int lane = 0; lane < kLanes; ++lane) {
      warp.at<u32>(in.slots[matrix])[lane] =
          element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16U;
    }
  }
}

void load_matrix(Decoder& d) {
  if (!d.take("sync") || !d.take("aligned") || !d.take("m8n8") ||
      d.take_any({"x1", "x2", "x4"}) < 0)
    d.refuse();
  const Space space = d.take_any({"shared", "shared::cta"}) >= 0 ? Space::shared : Space::generic;
  std::vector<Slot> slots;
  for (const std::string& result : elements_of(d.operands.at(0)))
    slots.push_back(d.target(result, kB32));
  slots.insert(slots.end(), {address_of(d, 1, space), d.constant(kAllLanes)});
  Instruction& instruction = d.emit(load_matrices, slots);
  instruction.number = d.take("trans") ? 1 : 0;
  instruction.space = space;
  instruction.flow = Flow::together;
}

/// Slots: the registers of D, A, B and C, then the members. Each sum is exact and rounded once,
/// which is not how hardware rounds.
template <int K, float (*widen)(u32)>
void multiply_tiles(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(lanes);
  const Slot* a_slots = &in.slots[4];
  const Slot* b_slots = a_slots + K / 4;
  const Slot* c_slots = b_slots + K / 8;
  float a[16][K];
  float b[8][K];
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int half = 0; half < 2; ++half) {
      const auto element = [&](Slot slot) {
        return widen(warp.at<u32>(slot)[lane] >> 16 * half & 0xffffU);
      };
      const int k = lane % 4 * 2 + half;
      for (int i = 0; i < K / 4; ++i) a[lane / 4 + i % 2 * 8][k + i / 2 * 8] = element(a_slots[i]);
      for (int i = 0; i < K / 8; ++i) b[lane / 4][k + i * 8] = element(b_slots[i]);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    double sums[4];
    for (int i = 0; i < 4; ++i) {
      sums[i] = warp.at<float>(c_slots[i])[lane];
      for (int k = 0; k < K; ++k)
        sums[i] += double{a[lane / 4 + i / 2 * 8][k]} * b[lane % 4 * 2 + i % 2][k];
    }
    for (int i = 0; i < 4; ++i) warp.at<float>(in.slots[i])[lane] = static_cast<float>(sums[i]);
  }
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
  constexpr Handler kHandlers[2][2]{{multiply_tiles<8, from_f16>, multiply_tiles<8, from_bf16>},
                                    {multiply_tiles<16, from_f16>, multiply_tiles<16, from_bf16>}};
  d.emit(kHandlers[shape][d.types[1].kind == Type::bfloat], slots).flow = Flow::together;
}

}  // namespace

void add_tensor_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["cp"] = copy_async;
  opcodes["ldmatrix"] = load_matrix;
  opcodes["mma"] = multiply_matrices;
}

}  // namespace simgpu::ptx
