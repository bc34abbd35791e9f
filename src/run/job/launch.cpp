#include "lockstep/run/job/launch.hpp"

#include <algorithm>
#include <set>

#include "lockstep/base/format.hpp"

namespace lockstep::run {
namespace {

std::string line_at(const std::string& text, std::size_t start) {
  const std::string line = text.substr(start, text.find('\n', start) - start);
  const std::size_t indent = line.find_first_not_of(' ');
  return indent == std::string::npos ? "nothing" : "'" + line.substr(indent) + "'";
}

}  // namespace

std::optional<std::string> disagreement(std::span<const std::string> values,
                                        std::span<const std::string> hosts) {
  const std::string& first = values.front();
  const auto odd = std::ranges::find_if(values, [&](const auto& value) { return value != first; });
  if (odd == values.end()) return std::nullopt;
  const std::string_view common(first.begin(), std::ranges::mismatch(first, *odd).in1);
  const std::size_t start = common.rfind('\n') + 1;
  const auto rank = odd - values.begin();
  return fmt::format("rank 0 on {} has {}, but rank {} on {} has {}", hosts.front(),
                     line_at(first, start), rank, hosts[rank], line_at(*odd, start));
}

void require_agreement(comm::World& world, std::string_view subject, const std::string& value,
                       std::string_view remedy) {
  if (!world.any(world.broadcast(value) != value)) return;
  const auto values = world.all_gather(value);
  const auto hosts = world.all_gather(world.host());
  throw BadInput("The ranks differ in their {}: {}. {}", subject,
                 disagreement(values, hosts).value_or(""), remedy);
}

std::optional<std::string> gpu_sharing(std::span<const std::string> gpus,
                                       std::span<const std::string> hosts) {
  for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
    const std::size_t other = std::ranges::find(gpus, gpus[rank]) - gpus.begin();
    if (gpus[rank].empty() || other == rank) continue;
    std::set<std::string> in_use;
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      if (hosts[i] == hosts[rank]) in_use.insert(gpus[i]);
    }
    return fmt::format(
        "ranks {} and {} share a GPU, which gives the same bits but is slow: {} has {} on {}. "
        "Start one rank for each GPU, and show each rank either all of its host's GPUs or one of "
        "its own.",
        other, rank, hosts[rank], counted(std::ranges::count(hosts, hosts[rank]), "rank"),
        counted(std::ssize(in_use), "GPU"));
  }
  return std::nullopt;
}

}  // namespace lockstep::run
