#include "simgpu/ptx/access_counts.hpp"

#include <algorithm>

#include "simgpu/core/counts.hpp"
#include "simgpu/ptx/access.hpp"

namespace simgpu::ptx {
namespace {

constexpr Address kSectorBytes = 32;
constexpr Address kBanks = 32;
constexpr Address kBankBytes = 4;

/// What one lane touches. Being aligned, two of one instruction start together or are apart.
struct Touch {
  Address address;
  u32 bytes;

  auto operator<=>(const Touch&) const = default;
};
using Touches = std::array<Touch, kLanes>;

/// Those of these lanes, by address. They are kept in `sorted`.
std::span<const Touch> sorted_touches(const Touches& touches, Mask lanes, Touches& sorted) {
  std::size_t count = 0;
  for_lanes(lanes, [&](int lane) { sorted[count++] = touches[lane]; });
  std::sort(sorted.begin(), sorted.begin() + count);
  return {sorted.data(), count};
}

bool is_uncoalesced(const Touches& touches, Mask lanes) {
  Touches storage;
  Address sectors = 0;
  Address bytes = 0;
  Address end = 0;
  for (const Touch& touch : sorted_touches(touches, lanes, storage)) {
    if (sectors == 0 || touch.address / kSectorBytes != (end - 1) / kSectorBytes) ++sectors;
    bytes += touch.address + touch.bytes - std::max(touch.address, end);
    end = touch.address + touch.bytes;
  }
  return sectors > (bytes + kSectorBytes - 1) / kSectorBytes;
}

/// Lanes are served in groups that ask for 128 bytes at most. A group takes as many wavefronts as
/// one bank has distinct words to give.
int extra_wavefronts(const Touches& touches, Mask lanes) {
  const u32 words = std::max<u32>(1, touches[std::countr_zero(lanes)].bytes / kBankBytes);
  const u32 group = kLanes / words;
  int extra = 0;
  for (u32 first = 0; first < kLanes; first += group) {
    const Mask members = lanes & kAllLanes >> (kLanes - group) << first;
    if (members == 0) continue;
    // Two lanes share all their banks or none, so the first word of each tells.
    std::array<int, kBanks> waiting{};
    Touches storage;
    Address previous = ~Address{0};
    for (const Touch& touch : sorted_touches(touches, members, storage)) {
      const Address word = touch.address / kBankBytes;
      if (std::exchange(previous, word) != word) ++waiting[word % kBanks];
    }
    extra += std::ranges::max(waiting) - 1;
  }
  return extra;
}

/// Slots: the address and the bytes.
void count_access(Warp& warp, const Instruction& in, Mask lanes) {
  Touches touches{};
  Mask global = 0;
  Mask shared = 0;
  for_lanes(lanes, [&](int lane) {
    const Touch touch{warp.at<u64>(in.slots[0])[lane] + in.number, warp.at<u32>(in.slots[1])[lane]};
    // The access itself reports a size that is too large.
    if (touch.bytes == 0 || touch.bytes > 16) return;
    const Space space = in.space == Space::generic ? space_at(touch.address) : in.space;
    if (space == Space::global) global |= 1U << lane;
    if (space == Space::shared) shared |= 1U << lane;
    touches[lane] = touch;
  });
  AccessCounts& counts = warp.grid->counts;
  if (global != 0) {
    ++counts.global;
    if (is_uncoalesced(touches, global)) ++counts.uncoalesced;
  }
  if (shared != 0) {
    const int extra = extra_wavefronts(touches, shared);
    ++counts.shared;
    counts.conflicts += extra;
    if (in.in_main_loop) counts.main_loop_conflicts += extra;
  }
}

using Edges = std::vector<std::vector<std::size_t>>;

/// The instructions that one or more edges lead to from `start`.
std::vector<bool> reached_from(std::size_t start, const Edges& edges) {
  std::vector<bool> reached(edges.size());
  for (std::vector<std::size_t> open{start}; !open.empty();) {
    const std::size_t from = open.back();
    open.pop_back();
    for (const std::size_t to : edges[from]) {
      if (!reached[to]) open.push_back(to);
      reached[to] = true;
    }
  }
  return reached;
}

}  // namespace

void emit_access_count(Decoder& d, const Place& place, Slot bytes) {
  if (!counting() || place.space > Space::shared) return;
  Instruction& instruction = d.emit(count_access, {place.base, bytes});
  instruction.space = place.space;
  instruction.number = place.offset;
}

// A backward branch alone does not make a loop, since nvcc puts rare paths at a kernel's end.
void mark_main_loops(std::vector<Instruction>& code, Slot always) {
  if (!counting()) return;
  Edges forward(code.size());
  Edges backward(code.size());
  const auto connect = [&](std::size_t from, std::size_t to) {
    forward[from].push_back(to);
    backward[to].push_back(from);
  };
  for (std::size_t i = 0; i + 1 < code.size(); ++i) {
    const Instruction& in = code[i];
    const bool leaves = in.flow == Flow::branch || in.flow == Flow::exit;
    if (in.flow == Flow::branch) connect(i, in.number);
    if (!leaves || in.guard != always || in.guard_flip != 0) connect(i, i + 1);
  }
  for (std::size_t mma = 0; mma < code.size(); ++mma) {
    if (!code[mma].is_mma || code[mma].in_main_loop) continue;
    const std::vector<bool> after = reached_from(mma, forward);
    const std::vector<bool> before = reached_from(mma, backward);
    for (std::size_t i = 0; i < code.size(); ++i) code[i].in_main_loop |= after[i] && before[i];
  }
}

}  // namespace simgpu::ptx
