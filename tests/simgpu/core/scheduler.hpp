#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "simgpu/core/counts.hpp"
#include "simgpu/core/footprint.hpp"
#include "simgpu/core/regions.hpp"
#include "simgpu/core/report.hpp"

/// Runs queued work as late as it may and in a random legal order, and compares the footprints of
/// all work that no stream, event or wait of the host has put in order.
namespace simgpu {

/// Called until it returns true. Only collectives need more than one call.
using Step = std::function<bool(Footprint&)>;

struct Work {
  std::string name;
  /// Called in the host's order, when the work is queued and at each launch of its graph.
  std::function<Step()> issue;
  /// Whether it gets a line of counts. Copies to and from the host do not.
  bool counted = true;
  std::shared_ptr<const Confinement> bounds = confinement();
  std::string launch = launch_name();
};
using SharedWork = std::shared_ptr<const Work>;

SharedWork make_work(std::string name, std::function<void(Footprint&)> run, bool counted = true);

/// For each queue, how many of its tasks are known to have ended.
using Clock = std::vector<std::uint64_t>;

struct Task {
  SharedWork work;  ///< Null for a marker.
  Step step;
  std::vector<std::shared_ptr<Task>> after;
  Clock clock;
  Footprint footprint;
  std::uint64_t replay = 0;  ///< Counts the launches of graphs from 1.
  bool done = false;
};
using SharedTask = std::shared_ptr<Task>;

/// Tasks that run one after the other: a stream, or a branch of the graphs launched into one.
struct Queue {
  struct Past {
    std::uint64_t number;
    std::string name;
    Footprint footprint;
  };

  std::size_t id;
  std::deque<SharedTask> pending;
  SharedTask last;
  std::deque<Past> history;  ///< Ended, but the host has not seen that.
  bool retired = false;      ///< Its stream is gone.
};

/// Held by every entry point, and while work runs.
std::unique_lock<std::mutex> lock_device();

Queue& make_queue();
SharedTask push(Queue& queue, SharedWork work, std::vector<SharedTask> after = {});

/// Runs work for a moment, and says whether `task` has ended. If so, the host now knows that.
bool poll(const SharedTask& task);
void wait_for(const SharedTask& task);
void wait_for_all();
/// Whether the host has seen the task end.
bool known_to_host(const SharedTask& task);

/// Fails with the fault of earlier work, if there was one. Nothing runs after it.
void require_health();

}  // namespace simgpu
