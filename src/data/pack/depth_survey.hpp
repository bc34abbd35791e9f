#pragma once

#include <map>
#include <string>
#include <utility>

#include "data/shards/shard.hpp"

namespace lockstep::data {

struct Depth {
  /// 0 if there is no 16-bit image.
  Index bits = 0;
  std::string note;
  /// Set if no depth suits all images; `bits` then leaves most of them nearly black.
  std::string doubt;
};

/// Finds how many bits of a dataset's 16-bit images span black to white.
class DepthSurvey {
 public:
  /// The path of a person's image may hold their name.
  explicit DepthSurvey(bool names_files) : names_files_(names_files) {}

  void add(const ShardIndex& shard);
  Depth choose() const;

 private:
  struct Images {
    Index count = 0;
    std::string first;
  };

  bool names_files_;
  /// By the bits that hold all of an image's samples, and those that hold the bulk.
  std::map<std::pair<Index, Index>, Images> images_;
  Index count_ = 0;
};

}  // namespace lockstep::data
