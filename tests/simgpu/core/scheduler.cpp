#include "simgpu/core/scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <optional>
#include <thread>

#include "simgpu/core/memory.hpp"

namespace simgpu {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::steady_clock;

/// A host that makes no call for this long may be waiting for another rank that needs this GPU.
constexpr auto kHostAway = 30ms;
constexpr auto kPollLength = 2ms;
constexpr auto kNap = 300us;

struct Scheduler {
  std::mutex mutex;
  std::deque<Queue> queues;
  std::vector<Queue*> by_priority;
  Clock host;
  std::optional<Fault> fault;
  Time::time_point last_call;
  bool exiting = false;
};

Scheduler& state() {
  static auto* const instance = new Scheduler;
  return *instance;
}

void join(Clock& clock, const Clock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (std::size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

std::uint64_t known(const Clock& clock, const Queue& queue) {
  return queue.id < clock.size() ? clock[queue.id] : 0;
}

void check_races(const Queue& own, const Task& task) {
  for (const Queue& other : state().queues) {
    const std::uint64_t ordered = known(task.clock, other);
    for (auto past = other.history.rbegin(); past != other.history.rend(); ++past) {
      if (past->number <= ordered) break;
      if (const auto byte = task.footprint.conflict_with(past->footprint)) {
        fail(cudaErrorLaunchFailure,
             text("race between streams ", own.id, " and ", other.id, " at ",
                  describe_address(*byte), ": nothing orders it and ", demangled(past->name),
                  ", met by ", demangled(task.work->name)));
      }
    }
  }
}

bool try_head(Queue& queue) {
  if (queue.pending.empty()) return false;
  Task& task = *queue.pending.front();
  if (!std::ranges::all_of(task.after, &Task::done)) return false;
  if (task.work) {
    try {
      if (!task.step(task.footprint)) return false;
      task.footprint.close();
      if (task.work->bounds) task.work->bounds->require_within(task.footprint);
      check_races(queue, task);
    } catch (const Fault& fault) {
      complain(text(fault.message, "; in ", demangled(task.work->name)));
      state().fault = fault;
      return false;
    }
    if (task.work->counted && counting())
      write_counts(task.replay, task.work->launch, task.work->name, task.footprint);
    queue.history.push_back({task.clock[queue.id], task.work->name, std::move(task.footprint)});
  }
  task = {.clock = std::move(task.clock), .done = true};
  queue.pending.pop_front();
  return true;
}

/// Priorities last for a while, so that a queue falls as far behind as its events let it.
bool run_one() {
  auto& order = state().by_priority;
  if (dice()() % 64 == 0) std::ranges::shuffle(order, dice());
  return std::ranges::any_of(order,
                             [](Queue* queue) { return !state().fault && try_head(*queue); });
}

void run_while_host_is_away() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (;;) {
    std::unique_lock lock(state().mutex);
    if (state().exiting) return;
    const bool away = Time::now() - state().last_call > kHostAway;
    const bool ran = away && run_one();
    const bool idle =
        std::ranges::all_of(state().queues, [](auto& q) { return q.pending.empty(); });
    lock.unlock();
    if (!away || idle) {
      std::this_thread::sleep_for(kHostAway);
    } else {
      std::this_thread::sleep_for(ran ? 1us : kNap);
    }
  }
}

void learn(const Clock& clock) {
  join(state().host, clock);
  for (Queue& queue : state().queues) {
    // Work that was queued before now may still race with what the host has seen end.
    std::uint64_t settled = known(state().host, queue);
    for (const Queue& other : state().queues) {
      if (other.pending.empty()) continue;
      settled = std::min(settled, known(other.pending.front()->clock, queue));
    }
    auto& history = queue.history;
    while (!history.empty() && history.front().number <= settled) history.pop_front();
  }
}

}  // namespace

SharedWork make_work(std::string name, std::function<void(Footprint&)> run, bool counted) {
  Step step = [run = std::move(run)](Footprint& footprint) {
    run(footprint);
    return true;
  };
  return std::make_shared<Work>(
      Work{std::move(name), [step = std::move(step)] { return step; }, counted});
}

std::unique_lock<std::mutex> lock_device() {
  std::unique_lock lock(state().mutex);
  state().last_call = Time::now();
  return lock;
}

Queue& make_queue() {
  if (state().queues.empty()) {
    std::thread(run_while_host_is_away).detach();
    std::atexit([] { state().exiting = true; });
  }
  // Every clock has a place for each queue, so those whose work the host has seen end are reused.
  for (Queue& old : state().queues) {
    if (!old.retired || !known_to_host(old.last)) continue;
    old.retired = false;
    return old;
  }
  Queue& queue = state().queues.emplace_back(Queue{.id = state().queues.size()});
  state().by_priority.push_back(&queue);
  std::ranges::shuffle(state().by_priority, dice());
  return queue;
}

SharedTask push(Queue& queue, SharedWork work, std::vector<SharedTask> after) {
  auto task = std::make_shared<Task>(
      Task{.work = std::move(work), .after = std::move(after), .clock = state().host});
  if (task->work) task->step = task->work->issue();
  if (queue.last) join(task->clock, queue.last->clock);
  std::erase(task->after, nullptr);
  for (const SharedTask& earlier : task->after) join(task->clock, earlier->clock);
  task->clock.resize(state().queues.size());
  ++task->clock[queue.id];
  queue.pending.push_back(task);
  return queue.last = task;
}

bool poll(const SharedTask& task) {
  if (!task) return true;
  const auto deadline = Time::now() + kPollLength;
  while (!task->done && Time::now() < deadline) {
    if (run_one()) continue;
    require_health();
    std::this_thread::sleep_for(kNap);
  }
  state().last_call = Time::now();
  if (task->done) learn(task->clock);
  return task->done;
}

void wait_for(const SharedTask& task) {
  while (!poll(task)) continue;
}

void wait_for_all() {
  for (const Queue& queue : state().queues) wait_for(queue.last);
}

bool known_to_host(const SharedTask& task) {
  return !task || std::ranges::all_of(state().queues, [&](const Queue& queue) {
    return known(task->clock, queue) <= known(state().host, queue);
  });
}

void require_health() {
  if (state().fault) throw Fault{state().fault->code, ""};
}

}  // namespace simgpu
