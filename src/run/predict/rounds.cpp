#include "run/predict/rounds.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/numbers.hpp"

namespace lockstep::run {

void run_rounds(const Job& job, const Rounds& rounds) {
  comm::World& world = *job.world;
  const ActivityScope activity(rounds.activity);
  for (Index done = 0; done < rounds.count;) {
    job.log->progress(real(done) / real(rounds.count),
                      fmt::format("{} {}/{} images", rounds.activity, done, rounds.count));
    const Index share =
        round_up(std::min(rounds.most, ceil_div(rounds.count - done, world.size())), rounds.chunk);
    const auto images_of = [&](Index rank) {
      return Range{std::min(rounds.count, done + rank * share),
                   std::min(rounds.count, done + (rank + 1) * share)};
    };
    const Range mine = images_of(world.rank());
    const std::vector<std::string> results =
        world.all_gather(mine.size() > 0 ? rounds.work(mine) : "");
    for (int rank = 0; rank < world.size() && images_of(rank).size() > 0; ++rank) {
      rounds.take(images_of(rank), results[rank]);
    }
    done = images_of(world.size() - 1).end;
  }
}

void for_each_on_threads(Range items, int threads, const std::function<void(Index)>& work) {
  std::atomic<Index> next = items.begin;
  const auto claim = [&] {
    for (Index item = next++; item < items.end; item = next++) {
      work(item);
      note_progress();
    }
  };
  std::vector<std::future<void>> others;
  for (int i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, claim));
  claim();
  for (std::future<void>& other : others) other.get();
}

}  // namespace lockstep::run
