#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/data/pack.hpp"

namespace lockstep::data {

/// What a piece of work found, in a form that can travel between ranks.
struct WorkResult {
  std::vector<std::string> texts;
  std::vector<Index> numbers;
};

/// The ranks that pack a dataset together, or one process alone. All of them make the same calls.
class PackRanks {
 public:
  explicit PackRanks(const PackOptions& options)
      : world_(options.world), advance_(options.advance) {}

  int rank() const;
  int size() const;

  /// Shows that this rank lives, and throws if the pack is to end. Not collective.
  void advance() const;
  /// As World::on_root.
  std::string on_root(const std::function<std::string()>& work) const;
  /// Deals out the pieces [0, count), and gives every rank the results of all.
  std::vector<WorkResult> share(Index count, const std::function<WorkResult(Index)>& work) const;
  /// Throws BadInput unless all ranks pass the same `digest` of the source.
  void require_same(const std::string& digest) const;

 private:
  std::vector<std::string> gather(const std::string& own) const;

  comm::World* world_;
  std::function<void()> advance_;
};

}  // namespace lockstep::data
