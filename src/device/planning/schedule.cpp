#include "lockstep/device/planning/schedule.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "lockstep/base/error.hpp"

namespace lockstep::device {
namespace {

/// For each stream, a bound below which all of its launches are known to have finished.
using Progress = std::array<std::size_t, kStreams>;

std::size_t number_of(Stream stream) {
  return static_cast<std::size_t>(stream);
}

/// The launches on other streams that each launch has to wait for.
std::vector<std::vector<std::size_t>> waits_of(std::span<const Launch> launches) {
  std::vector<std::vector<std::size_t>> waits(launches.size());
  std::vector<Progress> once_finished(launches.size());
  std::array<Progress, kStreams> at_end_of{};
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const std::size_t stream = number_of(launches[i].stream);
    Progress& known = at_end_of.at(stream);
    // Latest first, since only a later launch can imply an earlier one.
    std::vector<std::size_t> after = launches[i].after;
    std::ranges::sort(after, std::greater());
    for (const std::size_t earlier : after) {
      if (earlier >= i) throw Failure("launch '{}' waits for a later one", launches[i].name);
      if (earlier < known.at(number_of(launches[earlier].stream))) continue;
      waits[i].push_back(earlier);
      std::ranges::transform(known, once_finished[earlier], known.begin(), std::ranges::max);
    }
    known.at(stream) = i + 1;
    once_finished[i] = known;
  }
  return waits;
}

void make_wait(Schedule& result, Stream waiting, Stream awaited) {
  result.commands.push_back({Command::Kind::record, awaited, result.events});
  result.commands.push_back({Command::Kind::wait, waiting, result.events++});
}

}  // namespace

Schedule schedule(std::span<const Launch> launches) {
  const auto waits = waits_of(launches);
  Schedule result;
  std::map<std::size_t, std::size_t> event_after;
  for (const auto& awaited : waits) {
    for (const std::size_t launch : awaited) {
      if (event_after.try_emplace(launch, result.events).second) ++result.events;
    }
  }

  std::vector<Stream> others;
  for (const Stream stream : {Stream::side, Stream::exchange}) {
    if (std::ranges::count(launches, stream, &Launch::stream) > 0) others.push_back(stream);
  }
  for (const Stream stream : others) make_wait(result, stream, Stream::main);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const Stream stream = launches[i].stream;
    for (const std::size_t earlier : waits[i]) {
      result.commands.push_back({Command::Kind::wait, stream, event_after.at(earlier)});
    }
    result.commands.push_back({Command::Kind::launch, stream, i});
    if (event_after.contains(i)) {
      result.commands.push_back({Command::Kind::record, stream, event_after.at(i)});
    }
  }
  for (const Stream stream : others) make_wait(result, Stream::main, stream);
  return result;
}

}  // namespace lockstep::device
