// Shuffles and votes.

#include "simgpu/core/report.hpp"
#include "simgpu/ptx/decoder.hpp"

namespace simgpu::ptx {
namespace {

enum class Shuffle { up, down, butterfly, index };

/// Slots: the result, whether its source was in range, the value, the lane, the bounds, the
/// members.
void shuffle_lanes(Warp& warp, const Instruction& in, Mask lanes) {
  std::array<u32, kLanes> values;
  std::memcpy(values.data(), warp.at<u32>(in.slots[2]), sizeof(values));
  Mask& in_range = warp.predicate(in.slots[1]);
  for_lanes(lanes, [&](int lane) {
    const int given = warp.at<u32>(in.slots[3])[lane] & 31U;
    const int bounds = warp.at<u32>(in.slots[4])[lane];
    const int segment = bounds >> 8 & 31;
    const int limit = (lane & segment) | (bounds & 31 & ~segment);
    const int from = std::array{lane - given, lane + given, lane ^ given,
                                (lane & segment) | (given & ~segment)}[in.number];
    const bool valid =
        static_cast<Shuffle>(in.number) == Shuffle::up ? from >= limit : from <= limit;
    const int giver = valid ? from : lane;
    // What an absent lane gives is undefined, so it is a NaN.
    warp.at<u32>(in.slots[0])[lane] = (lanes >> giver & 1U) != 0 ? values[giver] : ~0U;
    in_range = (in_range & ~(1U << lane)) | Mask{valid} << lane;
  });
}

void shuffle(Decoder& d) {
  const int mode = d.take_any({"up", "down", "bfly", "idx"});
  if (mode < 0 || !d.take("sync")) d.refuse();
  const auto results = split(d.operands.at(0), "|");
  Instruction& instruction = d.emit(
      shuffle_lanes,
      {d.target(results[0], kB32), d.target(results.size() > 1 ? results[1] : "_", kPredicate),
       d.source(1, kB32), d.source(2, kB32), d.source(3, kB32), d.source(4, kB32)});
  instruction.number = mode;
  instruction.flow = Flow::together;
}

/// Slots: the result, the votes, the members.
void ballot(Warp& warp, const Instruction& in, Mask lanes) {
  const Mask votes = warp.predicate(in.slots[1]) & lanes;
  for_lanes(lanes, [&](int lane) {
    warp.at<u32>(in.slots[0])[lane] = votes & warp.at<u32>(in.slots[2])[lane];
  });
}

void vote(Decoder& d) {
  const int mode = d.take_any({"ballot", "any", "all"});
  if (mode < 0 || !d.take("sync")) d.refuse();
  Slot votes = d.source(1, kPredicate);
  if (mode == 2) votes = d.compute([](bool a) { return !a; }, votes);
  const Slot cast = mode == 0 ? d.target(0, kB32) : d.temporary();
  d.emit(ballot, {cast, votes, d.source(2, kB32)}).flow = Flow::together;
  if (mode == 0) return;
  const Handler verdict = mode == 1 ? lanewise([](u32 ayes) { return ayes != 0; })
                                    : lanewise([](u32 noes) { return noes == 0; });
  d.emit(verdict, {d.target(0, kPredicate), cast});
}

}  // namespace

void add_warp_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["shfl"] = shuffle;
  opcodes["vote"] = vote;
}

}  // namespace simgpu::ptx
