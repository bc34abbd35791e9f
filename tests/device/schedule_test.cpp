#include "lockstep/device/planning/schedule.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <map>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"

#include "support/throws.hpp"

namespace lockstep::device {
namespace {

constexpr std::size_t kLaunches = 60;
/// A bit for each launch, and a last one for whatever the main stream held before the program.
using Finished = std::bitset<kLaunches + 1>;

std::vector<Launch> random_launches(Index seed) {
  Random random(1, seed, 0, "launches");
  std::vector<Launch> launches(kLaunches);
  const Index streams = 1 + seed % static_cast<Index>(kStreams);
  for (Index i = 0; i < std::ssize(launches); ++i) {
    launches[i].stream = static_cast<Stream>((random.below(streams) + seed / 3) % kStreams);
    for (Index edges = i == 0 ? 0 : random.below(4); edges > 0; --edges) {
      launches[i].after.push_back(i - 1 - random.below(std::min<Index>(i, 12)));
    }
  }
  return launches;
}

/// Follows CUDA's rules, and says whether they guarantee all that a Program promises.
bool keeps_order(const std::vector<Launch>& launches, const std::vector<Command>& commands) {
  std::map<Stream, Finished> before_end_of{{Stream::main, Finished().set(kLaunches)}};
  std::map<std::size_t, Finished> before_event;
  Finished launched;
  for (const auto& [kind, stream, index] : commands) {
    Finished& finished = before_end_of[stream];
    if (kind == Command::Kind::record) {
      if (!before_event.emplace(index, finished).second) return false;
    } else if (kind == Command::Kind::wait) {
      finished |= before_event.at(index);
    } else {
      if (launched[index] || stream != launches[index].stream || !finished[kLaunches]) return false;
      if (!std::ranges::all_of(launches[index].after, [&](auto i) { return finished[i]; })) {
        return false;
      }
      finished.set(index);
      launched.set(index);
    }
  }
  return before_end_of[Stream::main].all();
}

TEST(Schedule, KeepsEveryEdgeAndJoinsEveryStream) {
  for (Index seed = 0; seed < 90; ++seed) {
    const auto launches = random_launches(seed);
    const Schedule result = schedule(launches);
    EXPECT_TRUE(keeps_order(launches, result.commands)) << "seed " << seed;
    EXPECT_EQ(std::ranges::count(result.commands, Command::Kind::record, &Command::kind),
              result.events);
    for (const Command& command : result.commands) {
      if (command.kind == Command::Kind::launch) continue;
      EXPECT_LT(command.index, result.events);
    }
  }
}

TEST(Schedule, HasNoWaitBetweenLaunchesThatItCouldDoWithout) {
  int waits = 0;
  for (Index seed = 0; seed < 30; ++seed) {
    const auto launches = random_launches(seed);
    const std::vector<Command> commands = schedule(launches).commands;
    const auto is_launch = [](const Command& one) { return one.kind == Command::Kind::launch; };
    const auto first = std::ranges::find_if(commands, is_launch) - commands.begin();
    const auto last =
        commands.rend() - std::ranges::find_if(commands.rbegin(), commands.rend(), is_launch);
    for (auto i = first; i < last; ++i) {
      if (commands[i].kind != Command::Kind::wait) continue;
      std::vector<Command> fewer = commands;
      fewer.erase(fewer.begin() + i);
      EXPECT_FALSE(keeps_order(launches, fewer)) << "seed " << seed << ", command " << i;
      ++waits;
    }
  }
  EXPECT_GT(waits, 100);
}

TEST(Schedule, OneStreamNeedsNoEvents) {
  const std::vector<Launch> launches{{}, {.after = {0}}, {.after = {0, 1}}};
  EXPECT_EQ(schedule(launches).events, 0);
  EXPECT_EQ(schedule(launches).commands.size(), 3);
}

TEST(Schedule, RefusesAnEdgeFromALaterLaunch) {
  const std::vector<Launch> launches{{.name = "early", .after = {1}}, {}};
  EXPECT_THAT([&] { schedule(launches); }, testing::throws_with<Failure>("early", "later"));
}

}  // namespace
}  // namespace lockstep::device
