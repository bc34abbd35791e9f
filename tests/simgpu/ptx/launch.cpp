#include "simgpu/ptx/launch.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "simgpu/core/report.hpp"
#include "simgpu/ptx/warp.hpp"

namespace simgpu::ptx {
namespace {

constexpr std::byte kPoison{0xff};

/// A random order of 0 to count - 1 that needs no memory.
class Shuffled {
 public:
  explicit Shuffled(std::uint64_t count)
      : count_(count), start_(dice()() % count), stride_(dice()() % count) {
    while (std::gcd(stride_, count_) != 1) ++stride_;
  }
  std::uint64_t operator[](std::uint64_t turn) const { return (start_ + turn * stride_) % count_; }

 private:
  std::uint64_t count_, start_, stride_;
};

std::uint64_t volume(dim3 size) {
  return std::uint64_t{size.x} * size.y * size.z;
}

std::uint32_t coordinate(std::uint64_t index, dim3 size, int axis) {
  if (axis == 0) return index % size.x;
  return axis == 1 ? index / size.x % size.y : index / size.x / size.y;
}

/// Keeps the groups sorted, with the earliest instruction last.
void add_group(std::vector<Warp::Group>& groups, std::uint32_t next, Mask lanes) {
  if (lanes == 0) return;
  auto place = groups.end();
  while (place != groups.begin() && (place - 1)->next <= next) --place;
  if (place != groups.end() && place->next == next) {
    place->lanes |= lanes;
  } else {
    groups.insert(place, {next, lanes});
  }
}

class Runner {
 public:
  explicit Runner(const Launch& launch)
      : launch_(launch),
        program_(*launch.program),
        threads_(volume(launch.block)),
        warp_count_((threads_ + kLanes - 1) / kLanes),
        shared_(program_.shared_bytes + launch.dynamic_shared),
        warps_(program_.has_barrier ? warp_count_ : 1) {
    static std::uint32_t launches = 0;
    grid_ = {&launch.kernel, launch.parameters, shared_, std::vector<Cell>(shared_.size() / 64 + 1),
             ++launches};
    grid_.dependent = launch.dependent;
    for (Warp& warp : warps_) {
      warp.grid = &grid_;
      warp.registers.assign(program_.register_bytes, kPoison);
      warp.local.resize((program_.local_bytes + 15) / 16 * 16 * kLanes);
      warp.first_atomic_lane = dice()() % kLanes;
      for (const Constant& constant : program_.constants) {
        if (constant.wide)
          std::fill_n(warp.at<std::uint64_t>(constant.slot), kLanes, constant.bits);
        if (!constant.wide)
          std::fill_n(warp.at<std::uint32_t>(constant.slot), kLanes, constant.bits);
      }
    }
  }

  void run_block(std::uint64_t block) {
    std::ranges::fill(shared_, kPoison);
    ++owner_;
    bool first = true;
    bool has_waited = false;
    for (bool waiting = true; std::exchange(waiting, false); first = false) {
      ++grid_.shared_epoch;
      const Shuffled order(warp_count_);
      for (std::uint32_t turn = 0; turn < warp_count_; ++turn) {
        Warp& warp = warps_[program_.has_barrier ? order[turn] : 0];
        if (first) start(warp, block, order[turn]);
        try {
          advance(warp);
        } catch (const Fault& fault) {
          fail(fault.code, fault.message, "; at `", program_.statements[current_->statement],
               "` in block ", block, ", warp ", warp.index);
        }
        waiting |= !warp.groups.empty();
        has_waited |= warp.early != kAllLanes;
      }
    }
    if (!has_waited) {
      fail(cudaErrorLaunchFailure, "block ", block,
           " ends without a griddepcontrol.wait, so later work may overtake the kernel before");
    }
  }

  void note_accesses(Footprint& footprint) {
    std::ranges::sort(grid_.touched_pages);
    for (const auto& [allocation, page] : grid_.touched_pages) {
      for (std::size_t i = page * 64; i < (page + 1) * 64; ++i) {
        const Cell& cell = allocation->cells[i];
        if (cell.epoch != grid_.epoch) continue;
        note_runs(footprint, allocation->base + 64 * i, cell.read | cell.own_read, false);
        note_runs(footprint, allocation->base + 64 * i, cell.written | cell.own_written, true);
      }
    }
    footprint.accesses = grid_.counts;
    count("warp instructions", executed_);
  }

 private:
  static void note_runs(Footprint& footprint, Address base, std::uint64_t bits, bool writes) {
    while (bits != 0) {
      const int begin = std::countr_zero(bits);
      footprint.add(base + begin, base + begin + std::countr_one(bits >> begin), writes);
      bits &= bits + (std::uint64_t{1} << begin);
    }
  }

  void start(Warp& warp, std::uint64_t block, std::uint32_t index) {
    const std::uint32_t first = index * kLanes;
    warp.index = index;
    warp.owner = program_.has_barrier ? owner_ : ++owner_;
    warp.alive = threads_ - first >= kLanes ? kAllLanes : (1U << (threads_ - first)) - 1;
    warp.early = launch_.dependent ? kAllLanes : 0;
    warp.groups.assign(1, {0, warp.alive});
    warp.late_copies.clear();
    std::ranges::fill(warp.local, kPoison);
    for (const auto& [slot, kind, axis] : program_.specials) {
      auto* values = warp.at<std::uint32_t>(slot);
      const dim3 size =
          kind == Special::tid || kind == Special::ntid ? launch_.block : launch_.grid;
      if (kind == Special::laneid || (kind == Special::tid && axis == 0 && size.x == threads_)) {
        std::iota(values, values + kLanes, kind == Special::tid ? first : 0);
      } else if (kind == Special::tid) {
        for (int lane = 0; lane < kLanes; ++lane)
          values[lane] = coordinate(first + lane, size, axis);
      } else {
        const std::uint32_t value = kind == Special::ctaid
                                        ? coordinate(block, size, axis)
                                        : std::array{size.x, size.y, size.z}[axis];
        std::fill_n(values, kLanes, kind == Special::warpid ? index : value);
      }
    }
  }

  /// Runs a warp to its end, or through to the far side of a barrier. The lanes at the earliest
  /// instruction go first, which lets them catch up with the others.
  void advance(Warp& warp) {
    std::vector<Warp::Group> held;
    for (bool progress = true; progress;) {
      const std::uint64_t before = executed_;
      while (!warp.groups.empty()) run_group(warp, held);
      if (held.empty()) return;
      if (held.size() == 1 && program_.code[held[0].next].flow == Flow::barrier) {
        return warp.groups.assign(1, {held[0].next + 1, held[0].lanes});
      }
      warp.groups = std::exchange(held, {});
      progress = executed_ != before;
    }
    fail(cudaErrorLaunchFailure, "the lanes of a warp wait for each other in different places");
  }

  void run_group(Warp& warp, std::vector<Warp::Group>& held) {
    auto [next, lanes] = warp.groups.back();
    warp.groups.pop_back();
    const std::uint32_t others = warp.groups.empty() ? ~0U : warp.groups.back().next;
    for (; next < others; ++executed_) {
      const Instruction& in = *(current_ = &program_.code[next++]);
      const Mask active = lanes & (warp.predicate(in.guard) ^ in.guard_flip);
      if (active == 0) continue;
      if (in.flow == Flow::next || (in.flow == Flow::together && complete(warp, in, active))) {
        in.run(warp, in, active);
      } else if (in.flow == Flow::branch && active == lanes) {
        next = in.number;
      } else {
        if (in.flow == Flow::branch) add_group(warp.groups, in.number, active);
        if (in.flow == Flow::exit) warp.alive &= ~active;
        if (in.flow == Flow::barrier || in.flow == Flow::together)
          add_group(held, next - 1, active);
        if (in.flow == Flow::branch || in.flow == Flow::exit) ++executed_;
        lanes &= ~active;
        break;
      }
    }
    add_group(warp.groups, next, lanes);
  }

  static bool complete(Warp& warp, const Instruction& in, Mask active) {
    if (active == warp.alive) return true;
    Mask members = 0;
    for_lanes(active, [&](int lane) { members |= warp.at<Mask>(in.slots.back())[lane]; });
    return (members & warp.alive & ~active) == 0;
  }

  const Launch& launch_;
  const Program& program_;
  std::uint32_t threads_;
  std::uint32_t warp_count_;
  std::vector<std::byte> shared_;
  std::vector<Warp> warps_;
  Grid grid_;
  std::uint32_t owner_ = 0;
  std::uint64_t executed_ = 0;
  const Instruction* current_ = nullptr;
};

}  // namespace

void run(const Launch& launch, Footprint& footprint) {
  Runner runner(launch);
  const Shuffled order(volume(launch.grid));
  for (std::uint64_t turn = 0; turn < volume(launch.grid); ++turn) runner.run_block(order[turn]);
  runner.note_accesses(footprint);
}

}  // namespace simgpu::ptx
