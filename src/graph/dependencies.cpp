#include "graph/dependencies.hpp"

#include <map>
#include <optional>
#include <set>

namespace lockstep::graph {
namespace {

/// Who last wrote each byte of one address space, and who has read it since.
class History {
 public:
  void record(std::size_t launch, Range bytes, bool writes, std::set<std::size_t>& after) {
    if (bytes.size() == 0) return;
    const auto first = split_at(bytes.begin);
    const auto last = split_at(bytes.end);
    for (auto run = first; run != last; ++run) {
      Users& users = run->second;
      if (users.writer) after.insert(*users.writer);
      if (writes) {
        after.insert(users.readers.begin(), users.readers.end());
      } else {
        users.readers.push_back(launch);
      }
    }
    if (!writes) return;
    runs_.erase(std::next(first), last);
    first->second = {launch, {}};
  }

 private:
  struct Users {
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;
  };
  /// By first byte; a run ends where the next starts.
  using Runs = std::map<Index, Users>;

  Runs::iterator split_at(Index byte) {
    return runs_.emplace(byte, std::prev(runs_.upper_bound(byte))->second).first;
  }

  Runs runs_{{0, Users{}}};
};

}  // namespace

std::vector<std::vector<std::size_t>> find_data_flow(const std::vector<LoweredLaunch>& launches) {
  std::map<int, History> buffers;
  std::vector<std::vector<std::size_t>> flow;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    std::set<std::size_t> after;
    for (const auto& [buffer, bytes, writes, dtype] : launches[i].accesses) {
      buffers[buffer].record(i, bytes, writes, after);
    }
    after.erase(i);
    flow.emplace_back(after.begin(), after.end());
  }
  return flow;
}

std::vector<std::vector<std::size_t>> find_dependencies(const std::vector<Buffer>& buffers,
                                                        const std::vector<LoweredLaunch>& launches,
                                                        const MemoryPlan& memory,
                                                        bool channels_overlap) {
  History arena;
  std::map<int, History> outside_arena;
  History channels;
  std::vector<std::vector<std::size_t>> dependencies;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    std::set<std::size_t> after;
    for (const auto& [buffer, bytes, writes, dtype] : launches[i].accesses) {
      const auto start = static_cast<Index>(memory.offsets[buffer]);
      History& history = in_arena(buffers[buffer]) ? arena : outside_arena[buffer];
      history.record(i, {start + bytes.begin, start + bytes.end}, writes, after);
    }
    if (const auto channel = launches[i].channel) {
      const Index token = channels_overlap ? static_cast<Index>(*channel) : 0;
      channels.record(i, {token, token + 1}, true, after);
    }
    after.erase(i);
    dependencies.emplace_back(after.begin(), after.end());
  }
  return dependencies;
}

}  // namespace lockstep::graph
