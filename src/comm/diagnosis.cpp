#include "comm/diagnosis.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace lockstep::comm {
namespace {

constexpr const char* kRemedy = "If that is no fault, raise --hang-timeout.";

// Ranks that stopped together cross the bound a beat or two apart.
std::string others(std::span<const RankStatus> ranks, const auto& alike) {
  const auto count = std::ranges::count_if(ranks, alike) - 1;
  return count > 0 ? fmt::format(" (and {} more)", count) : "";
}

}  // namespace

std::optional<std::string> diagnose(const Observation& seen, double bound) {
  const RankStatus& mute = *std::ranges::max_element(seen.ranks, {}, &RankStatus::silent);
  if (mute.silent >= bound && seen.quiet >= bound) {
    return fmt::format(
        "rank {} on {}{} has not been heard from for {:.0f} s: it is frozen or dead, or its link "
        "is down. It was {}. {}",
        mute.rank, mute.host,
        others(seen.ranks, [&](const RankStatus& rank) { return rank.silent >= bound / 2; }),
        mute.silent, mute.phase, kRemedy);
  }

  const auto blocked = [](const RankStatus& rank) { return rank.waiting ? 0 : rank.idle; };
  const RankStatus& stuck = *std::ranges::max_element(seen.ranks, {}, blocked);
  if (blocked(stuck) >= bound) {
    return fmt::format(
        "rank {} on {}{} has been stuck for {:.0f} s while {}, most likely on a file system that "
        "does not answer. {}",
        stuck.rank, stuck.host,
        others(seen.ranks, [&](const RankStatus& rank) { return blocked(rank) >= bound / 2; }),
        stuck.idle, stuck.phase, kRemedy);
  }

  const auto waits_in_vain = [&](const RankStatus& rank) {
    return rank.waiting && rank.idle >= bound;
  };
  if (!seen.complete || !std::ranges::all_of(seen.ranks, waits_in_vain)) return std::nullopt;
  const RankStatus& first = *std::ranges::max_element(seen.ranks, {}, &RankStatus::idle);
  return fmt::format(
      "every rank is waiting, and rank {} on {} the longest: for {:.0f} s, while {}. A GPU or a "
      "link has stopped; see nvidia-smi, and try --network. {}",
      first.rank, first.host, first.idle, first.phase, kRemedy);
}

}  // namespace lockstep::comm
