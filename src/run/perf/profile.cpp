#include "run/perf/profile.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace lockstep::run {
namespace {

constexpr std::size_t kShapesShown = 24;

struct Group {
  std::string name;
  Index launches = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  /// At the device's limits; none for collectives.
  double least_seconds = 0;

  void add(const graph::TimedLaunch& launch, const device::Limits& limits) {
    ++launches;
    seconds += launch.end - launch.begin;
    flops += launch.flops;
    const auto moved = static_cast<double>(launch.collective ? launch.bytes_sent : launch.bytes);
    bytes += moved;
    if (launch.collective) return;
    least_seconds +=
        std::max(launch.flops / limits.flops_per_second, moved / limits.bytes_per_second);
  }
};

using Naming = std::function<std::string(const graph::TimedLaunch&)>;

/// The slowest first. Launches that get no name are left out.
std::vector<Group> grouped(const Timeline& timeline, const device::Limits& limits,
                           const Naming& name_of) {
  std::map<std::string, Group> by_name;
  for (const graph::TimedLaunch& launch : timeline) {
    const std::string name = name_of(launch);
    if (!name.empty()) by_name.try_emplace(name, Group{name}).first->second.add(launch, limits);
  }
  std::vector<Group> groups;
  groups.reserve(by_name.size());
  for (const auto& [name, group] : by_name) groups.push_back(group);
  std::ranges::stable_sort(groups, std::greater<>(), &Group::seconds);
  return groups;
}

std::string as_table(const std::vector<Group>& groups, double total_seconds, const char* title) {
  constexpr auto kRow = "{:>10} {:>6} {:>6} {:>8} {:>8} {:>8}  {}\n";
  std::string text =
      fmt::format(kRow, "ms", "share", "calls", "GB/s", "GFLOP/s", "of limit", title);
  for (const Group& group : groups) {
    const auto rate = [&](double amount, double unit, const char* suffix = "") {
      if (amount == 0 || group.seconds == 0) return std::string("-");
      return fmt::format("{:.0f}{}", amount / group.seconds / unit, suffix);
    };
    text += fmt::format(kRow, fmt::format("{:.3f}", 1e3 * group.seconds),
                        fmt::format("{:.1f}%", 100 * group.seconds / total_seconds), group.launches,
                        rate(group.bytes, 1e9), rate(group.flops, 1e9),
                        rate(group.least_seconds, 0.01, "%"), group.name);
  }
  return text;
}

}  // namespace

std::string profile_table(const Timeline& timeline, const device::Limits& limits) {
  Group all;
  double end = 0;
  for (const graph::TimedLaunch& launch : timeline) {
    all.add(launch, limits);
    end = std::max(end, launch.end);
  }
  std::vector<Group> shapes = grouped(timeline, limits, [](const graph::TimedLaunch& launch) {
    return launch.detail.empty() ? "" : launch.name + " " + launch.detail;
  });
  shapes.resize(std::min(shapes.size(), kShapesShown));
  return fmt::format(
      "A step took {:.2f} ms, and its {} launches {:.2f} ms together. At the device's limits, "
      "measured as {:.0f} GB/s and {:.0f} GFLOP/s, they would take {:.2f} ms.\n\n{}\n{}",
      1e3 * end, all.launches, 1e3 * all.seconds, limits.bytes_per_second / 1e9,
      limits.flops_per_second / 1e9, 1e3 * all.least_seconds,
      as_table(grouped(timeline, limits, &graph::TimedLaunch::name), all.seconds, "op"),
      as_table(shapes, all.seconds, "slowest shapes: window/stride channels on pixels"));
}

std::string trace_events(const Timeline& timeline, int rank) {
  constexpr std::array kStreams{"main", "weight gradients", "gradient exchange"};
  nlohmann::json events = nlohmann::json::array();
  const auto name = [&](const char* what, int stream, const std::string& text) {
    events.push_back(
        {{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", stream}, {"args", {{"name", text}}}});
  };
  name("process_name", 0, fmt::format("rank {}", rank));
  for (int stream = 0; stream < std::ssize(kStreams); ++stream) {
    name("thread_name", stream, kStreams.at(stream));
  }
  for (const graph::TimedLaunch& launch : timeline) {
    events.push_back({{"ph", "X"},
                      {"name", launch.name},
                      {"pid", rank},
                      {"tid", static_cast<int>(launch.stream)},
                      {"ts", 1e6 * launch.begin},
                      {"dur", 1e6 * (launch.end - launch.begin)},
                      {"args",
                       {{"detail", launch.detail},
                        {"flops", launch.flops},
                        {"bytes", launch.bytes},
                        {"bytes_sent", launch.bytes_sent}}}});
  }
  return events.dump();
}

std::string chrome_trace(const std::vector<std::string>& events) {
  nlohmann::json all = nlohmann::json::array();
  for (const std::string& of_rank : events) {
    for (nlohmann::json& event : nlohmann::json::parse(of_rank)) all.push_back(std::move(event));
  }
  return nlohmann::json{{"displayTimeUnit", "ms"}, {"traceEvents", std::move(all)}}.dump() + '\n';
}

}  // namespace lockstep::run
