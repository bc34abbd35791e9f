#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/blocks.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/query_ops.hpp"

// The Hungarian method by shortest augmenting paths. Each of the smaller side, a seeker, in turn
// takes one of the larger, a seat, and may move earlier seekers to do so. A warp shares out the
// seats. Its threads only ever compare, and add nothing together, so one thread gets the same
// pairs.
namespace lockstep::graph {
namespace {

constexpr std::int32_t kNobody = -1;

struct Seat {
  double price;
  /// The shortest path to this seat so far, and the seeker that it comes from.
  double distance;
  std::int32_t from;
  std::int32_t holder;
  bool reached;
};

struct Seeker {
  double price;
  std::int32_t seat;
};

/// Of equal distances a free seat is nearer, which ends the search, and then the first.
struct Nearest {
  static constexpr int kTaken = 1 << 30;
  double distance = INFINITY;
  int rank = 2 * (kTaken - 1);

  LOCKSTEP_HD int seat() const { return rank % kTaken; }
  LOCKSTEP_HD void offer(const Nearest& other) {
    if (other.distance < distance || (other.distance == distance && other.rank < rank)) {
      *this = other;
    }
  }
};

/// The threads that solve a problem: a block of one warp, or one on the CPU.
struct Team {
  int thread;
  int size;

  LOCKSTEP_HD static void wait() {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }
  LOCKSTEP_HD Nearest of_all(Nearest own) const {
    for (int apart = size / 2; apart > 0; apart /= 2) {
#ifdef __CUDA_ARCH__
      own.offer({__shfl_xor_sync(~0U, own.distance, apart), __shfl_xor_sync(~0U, own.rank, apart)});
#endif
    }
    return own;
  }
};

struct Seating {
  Team team;
  const float* costs;
  Index seeker_stride;
  Index seat_stride;
  int seeker_count;
  int seat_count;
  Seeker* seekers;
  Seat* seats;

  LOCKSTEP_HD double cost(int seeker, int seat) const {
    constexpr float kVeryHigh = 1e8F;
    const float given = costs[seeker * seeker_stride + seat * seat_stride];
    return fabsf(given) < kVeryHigh ? given : kVeryHigh;
  }

  LOCKSTEP_HD void solve() const {
    for (int i = team.thread; i < seat_count; i += team.size) {
      seats[i] = {0, INFINITY, kNobody, kNobody, false};
    }
    for (int i = team.thread; i < seeker_count; i += team.size) seekers[i] = {0, kNobody};
    Team::wait();
    for (int newcomer = 0; newcomer < seeker_count; ++newcomer) {
      const Nearest free = search(newcomer);
      Team::wait();
      reprice(free.distance);
      Team::wait();
      if (team.thread == 0) move_along(newcomer, free);
      Team::wait();
    }
  }

  /// Dijkstra's search for a free seat.
  LOCKSTEP_HD Nearest search(int seeker) const {
    Nearest last{0};
    do {
      const double start = last.distance - seekers[seeker].price;
      Nearest own;
      for (int i = team.thread; i < seat_count; i += team.size) {
        Seat& seat = seats[i];
        if (seat.reached) continue;
        const double distance = start + cost(seeker, i) - seat.price;
        if (distance < seat.distance) {
          seat.distance = distance;
          seat.from = seeker;
        }
        own.offer({seat.distance, seat.holder == kNobody ? i : i + Nearest::kTaken});
      }
      last = team.of_all(own);
      if (last.seat() % team.size == team.thread) seats[last.seat()].reached = true;
      seeker = seats[last.seat()].holder;
    } while (seeker != kNobody);
    return last;
  }

  /// Keeps every cost at or above its two prices, and readies the seats for the next search.
  LOCKSTEP_HD void reprice(double length) const {
    for (int i = team.thread; i < seat_count; i += team.size) {
      Seat& seat = seats[i];
      if (seat.reached && seat.holder != kNobody) {
        seekers[seat.holder].price += length - seat.distance;
        seat.price -= length - seat.distance;
      }
      seat.distance = INFINITY;
      seat.reached = false;
    }
  }

  LOCKSTEP_HD void move_along(int newcomer, const Nearest& free) const {
    seekers[newcomer].price = free.distance;
    for (int seat = free.seat(); seat != kNobody;) {
      Seeker& mover = seekers[seats[seat].from];
      seats[seat].holder = seats[seat].from;
      const int vacated = mover.seat;
      mover.seat = seat;
      seat = vacated;
    }
  }
};

struct AssignmentKernel {
  static constexpr int kThreads = 32;
  static constexpr int kPhases = 1;
  struct Shared {};

  const float* costs;
  const std::int32_t* labels;
  unsigned problems_per_sample;
  int rows;
  int columns;
  std::byte* scratch;
  std::int32_t* result;

  LOCKSTEP_HD Index longer_side() const { return rows > columns ? rows : columns; }
  LOCKSTEP_HD Index bytes_per_problem() const {
    return longer_side() * Index{sizeof(Seat) + sizeof(Seeker)};
  }

  LOCKSTEP_HD void solve(Index problem, const Team& team) const {
    const std::int32_t* own_labels = labels + problem / problems_per_sample * rows;
    int used = 0;
    while (used < rows && own_labels[used] >= 0) ++used;
    auto* seats = reinterpret_cast<Seat*>(scratch + problem * bytes_per_problem());
    auto* seekers = reinterpret_cast<Seeker*>(seats + longer_side());
    const float* matrix = costs + problem * rows * columns;
    const bool rows_seek = used <= columns;
    (rows_seek ? Seating{team, matrix, columns, 1, used, columns, seekers, seats}
               : Seating{team, matrix, 1, columns, columns, used, seekers, seats})
        .solve();
    for (int i = team.thread; i < columns; i += team.size) {
      result[problem * columns + i] = rows_seek ? seats[i].holder : seekers[i].seat;
    }
  }

  LOCKSTEP_HD void operator()(int /*phase*/, unsigned block, int thread, Shared& /*none*/) const {
    solve(block, {thread, kThreads});
  }
};

void solve_all(const device::Queue& queue, Index problems, const AssignmentKernel& kernel) {
  if (queue.kind == device::Queue::Kind::cuda) return launch_blocks(queue, problems, kernel);
#pragma omp parallel for num_threads(queue.threads) schedule(dynamic)
  for (Index problem = 0; problem < problems; ++problem) kernel.solve(problem, {0, 1});
}

struct AssignRows final : Op {
  std::string_view name() const override { return "assign_rows"; }
  bool stops_gradient() const override { return true; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand costs = lower[node.inputs[0]];
    const Operand labels = lower[node.inputs[1]];
    const Operand result = lower[node.outputs[0]];
    lower.launch("assign_rows", [=](Binder& on) {
      AssignmentKernel kernel{.costs = on.read<float>(costs),
                              .labels = on.read<std::int32_t>(labels),
                              .problems_per_sample = static_cast<unsigned>(costs.shape[1]),
                              .rows = static_cast<int>(costs.shape[2]),
                              .columns = static_cast<int>(costs.shape[3]),
                              .result = on.write<std::int32_t>(result)};
      kernel.scratch =
          static_cast<std::byte*>(on.scratch(result.rows() * kernel.bytes_per_problem()));
      if (!on.tracing()) solve_all(on.queue(), result.rows(), kernel);
    });
  }
};

}  // namespace

Value assign_rows(Graph& graph, Value costs, Value labels) {
  const Shape shape = graph.type(costs).shape;
  require(shape.size() == 4 &&
              graph.type(costs) == Type{DType::f32, shape, Placement::sample, Layout::plain} &&
              graph.type(labels) == Type{DType::i32, {shape[0], shape[2]}},
          graph, "assign_rows", "plain fp32 samples [N, S, R, Q] and int32 labels [N, R]",
          {costs, labels});
  return emit(graph, AssignRows{}, {costs, labels}, {DType::i32, {shape[0], shape[1], shape[3]}});
}

}  // namespace lockstep::graph
