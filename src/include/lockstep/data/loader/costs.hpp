#pragma once

#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "lockstep/data/feed.hpp"

// Where a feed's time goes. Nothing is measured but inside a MeteredFeed.

namespace lockstep::data {

inline constexpr std::string_view kReading = "read";
inline constexpr std::string_view kDecoding = "decode";
/// What no Timed covers.
inline constexpr std::string_view kOtherWork = "other";

struct StageCost {
  std::string_view name;
  double cpu_seconds = 0;
  /// Waiting included.
  double seconds = 0;
};

struct Costs {
  /// In the order in which they came up.
  std::vector<StageCost> stages;
  /// The least CPU time in which each file was decoded, by its number in the split.
  std::map<Index, double> files;

  StageCost& stage(std::string_view name);
  void note_file(Index sample, double cpu_seconds);
};

/// Charges a scope's time, less that of inner stages, to `name`, which must be a literal.
class Timed {
 public:
  /// `sample` is the one whose file the scope decodes, if it does.
  explicit Timed(std::string_view name, Index sample = -1);
  ~Timed();
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;

 private:
  std::string_view outer_;
  Index sample_;
};

/// Does what `feed` does, which must outlive it.
class MeteredFeed final : public Feed {
 public:
  explicit MeteredFeed(const Feed& feed);

  std::vector<Field> fields() const override { return feed_->fields(); }
  std::vector<Field> fields_at(Index step) const override { return feed_->fields_at(step); }
  void fill(Index step, Index position, SampleBytes out) const override;
  void read_ahead(Index step, Index position) const override;

  Costs costs() const;

 private:
  void add(const Costs& costs) const;

  const Feed* feed_;
  /// What it takes to read the clocks, which is not charged.
  double overhead_;
  mutable std::mutex mutex_;
  mutable Costs costs_;
};

}  // namespace lockstep::data
