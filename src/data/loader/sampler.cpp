#include "lockstep/data/sampler.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"

namespace lockstep::data {
namespace {

using Samples = std::vector<Index>;

/// Batches are cut from an endless stream, made of blocks of equal length that are drawn
/// independently. Any step therefore costs one block at most.
class BlockSampler : public Sampler {
 public:
  Index sample(Index step, Index position) const final {
    const Index place = step * batch_ + position;
    const Index number = place / block_length_;
    const std::scoped_lock lock(mutex_);
    auto block = std::ranges::find(recent_, number, &Block::number);
    if (block == recent_.end()) {
      if (recent_.size() == kBlocksKept) recent_.pop_back();
      recent_.push_front({number, draw_block(number)});
      block = recent_.begin();
    }
    return block->samples[place % block_length_];
  }

 protected:
  BlockSampler(Index batch, Index block_length) : batch_(batch), block_length_(block_length) {}

  Index block_length() const { return block_length_; }
  virtual Samples draw_block(Index number) const = 0;

 private:
  struct Block {
    Index number = 0;
    Samples samples;
  };
  /// A loader's threads work on neighbouring steps, and read ahead.
  static constexpr std::size_t kBlocksKept = 4;

  Index batch_;
  Index block_length_;
  mutable std::mutex mutex_;
  mutable std::deque<Block> recent_;
};

class PermutationSampler final : public BlockSampler {
 public:
  PermutationSampler(Index samples, Index batch, std::uint64_t seed)
      : BlockSampler(batch, samples), seed_(seed) {}

 private:
  Samples draw_block(Index number) const override {
    return Random(seed_, number, 0, "permutation sampler").permutation(block_length());
  }

  std::uint64_t seed_;
};

/// Lays the weights end to end, and takes the samples under evenly spaced points.
class WeightedSampler final : public BlockSampler {
 public:
  WeightedSampler(std::vector<double> weights, Index batch, std::uint64_t seed)
      : BlockSampler(batch, std::ssize(weights)), weights_(std::move(weights)), seed_(seed) {}

 private:
  Samples draw_block(Index number) const override {
    Random random(seed_, number, 0, "weighted sampler");
    const Index length = block_length();
    const double spacing =
        std::accumulate(weights_.begin(), weights_.end(), 0.0) / static_cast<double>(length);
    const Samples order = random.permutation(length);
    double point = spacing * random.uniform();
    Index at = 0;
    Samples block(length);
    for (const Index place : random.permutation(length)) {
      while (at < length - 1 && point >= weights_[order[at]]) point -= weights_[order[at++]];
      block[place] = order[at];
      point += spacing;
    }
    return block;
  }

  std::vector<double> weights_;
  std::uint64_t seed_;
};

/// Moves `count` of `items`, drawn without replacement, to the front.
void draw_to_front(std::vector<Index>& items, Index count, Random& random) {
  for (Index i = 0; i < count; ++i) {
    std::swap(items[i], items[i + random.below(std::ssize(items) - i)]);
  }
}

struct Identities {
  std::vector<Samples> images;
  Index per_batch = 0;
  Index images_each = 0;

  Index batch() const { return per_batch * images_each; }

  std::vector<Index> all() const {
    std::vector<Index> numbers(images.size());
    std::iota(numbers.begin(), numbers.end(), Index{0});
    return numbers;
  }

  /// Some images of one identity in random order; if they are too few, enough draws with
  /// replacement.
  Samples shuffled(Samples own, Random& random) const {
    if (std::ssize(own) >= images_each) {
      draw_to_front(own, std::ssize(own), random);
      return own;
    }
    Samples drawn(images_each);
    for (Index& sample : drawn) sample = own[random.below(std::ssize(own))];
    return drawn;
  }
};

class RandomIdentitySampler final : public BlockSampler {
 public:
  RandomIdentitySampler(const Identities& identities, std::uint64_t seed)
      : BlockSampler(identities.batch(), identities.batch()),
        identities_(identities),
        seed_(seed) {}

 private:
  Samples draw_block(Index step) const override {
    Random random(seed_, step, 0, "random identity sampler");
    std::vector<Index> chosen = identities_.all();
    draw_to_front(chosen, identities_.per_batch, random);
    Samples batch;
    for (Index i = 0; i < identities_.per_batch; ++i) {
      const Samples images = identities_.shuffled(identities_.images[chosen[i]], random);
      batch.insert(batch.end(), images.begin(), images.begin() + identities_.images_each);
    }
    return batch;
  }

  Identities identities_;
  std::uint64_t seed_;
};

/// A pass over the images has no fixed length, so a block is several passes, the last cut short.
class NaiveIdentitySampler final : public BlockSampler {
 public:
  NaiveIdentitySampler(const Identities& identities, Index samples, std::uint64_t seed)
      : BlockSampler(identities.batch(), round_up(kEpochsPerBlock * samples, identities.batch())),
        identities_(identities),
        seed_(seed) {}

 private:
  static constexpr Index kEpochsPerBlock = 8;

  Samples draw_block(Index number) const override {
    Random random(seed_, number, 0, "naive identity sampler");
    Samples block;
    while (std::ssize(block) < block_length()) append_pass(block, random);
    block.resize(block_length());
    return block;
  }

  void append_pass(Samples& block, Random& random) const {
    const Index each = identities_.images_each;
    std::vector<Index> live = identities_.all();
    std::vector<Samples> unused;
    unused.reserve(live.size());
    for (const Samples& own : identities_.images) {
      unused.push_back(identities_.shuffled(own, random));
    }

    while (std::ssize(live) >= identities_.per_batch) {
      draw_to_front(live, identities_.per_batch, random);
      for (Index i = identities_.per_batch - 1; i >= 0; --i) {
        Samples& images = unused[live[i]];
        block.insert(block.end(), images.end() - each, images.end());
        images.resize(images.size() - each);
        if (std::ssize(images) < each) {
          live[i] = live.back();
          live.pop_back();
        }
      }
    }
  }

  Identities identities_;
  std::uint64_t seed_;
};

class BalancedIdentitySampler final : public BlockSampler {
 public:
  BalancedIdentitySampler(const Identities& identities, std::span<const std::int32_t> cameras,
                          std::uint64_t seed)
      : BlockSampler(identities.batch(),
                     std::ssize(identities.images) / identities.per_batch * identities.batch()),
        identities_(identities),
        cameras_(cameras.begin(), cameras.end()),
        seed_(seed) {}

 private:
  Samples draw_block(Index number) const override {
    Random random(seed_, number, 0, "balanced identity sampler");
    Samples block;
    for (const Index identity : random.permutation(std::ssize(identities_.images))) {
      const Samples& own = identities_.images[identity];
      const Index first = own[random.below(std::ssize(own))];
      const Samples others = identities_.shuffled(companions(first, own), random);
      block.push_back(first);
      block.insert(block.end(), others.begin(), others.begin() + identities_.images_each - 1);
    }
    block.resize(block_length());
    return block;
  }

  /// The images from other cameras; failing that, the other images; failing that, the one.
  Samples companions(Index first, const Samples& own) const {
    Samples others = own;
    std::erase_if(others, [&](Index image) { return cameras_[image] == cameras_[first]; });
    if (others.empty()) std::ranges::remove_copy(own, std::back_inserter(others), first);
    return others.empty() ? own : others;
  }

  Identities identities_;
  std::vector<std::int32_t> cameras_;
  std::uint64_t seed_;
};

Identities group_by_identity(std::span<const std::int32_t> labels, Index batch,
                             Index per_identity) {
  if (per_identity < 1) throw BadInput("images per identity must be at least 1");
  if (batch < 1 || batch % per_identity != 0) {
    throw BadInput("batch {} is not a multiple of the {} images per identity; {} would be", batch,
                   per_identity, round_up(std::max<Index>(batch, 1), per_identity));
  }
  std::map<std::int32_t, Samples> by_label;
  for (Index i = 0; i < std::ssize(labels); ++i) by_label[labels[i]].push_back(i);
  Identities identities{.per_batch = batch / per_identity, .images_each = per_identity};
  for (auto& [label, images] : by_label) identities.images.push_back(std::move(images));

  const Index count = std::ssize(by_label);
  if (count < identities.per_batch) {
    throw BadInput(
        "batch {} with {} images per identity needs {} identities, but the training set has {}; "
        "use a batch of at most {}, or more images per identity",
        batch, per_identity, identities.per_batch, count, count * per_identity);
  }
  return identities;
}

}  // namespace

std::unique_ptr<Sampler> permutation_sampler(Index samples, Index batch, std::uint64_t seed) {
  if (samples < 1 || batch < 1) {
    throw BadInput("cannot draw batches of {} from {} samples", batch, samples);
  }
  return std::make_unique<PermutationSampler>(samples, batch, seed);
}

std::unique_ptr<Sampler> weighted_sampler(std::vector<double> weights, Index batch,
                                          std::uint64_t seed) {
  if (weights.empty() || batch < 1) {
    throw BadInput("cannot draw batches of {} from {} samples", batch, weights.size());
  }
  return std::make_unique<WeightedSampler>(std::move(weights), batch, seed);
}

std::unique_ptr<Sampler> identity_sampler(std::span<const std::int32_t> labels, Index batch,
                                          Index per_identity, IdentityOrder order,
                                          std::uint64_t seed) {
  const Identities identities = group_by_identity(labels, batch, per_identity);
  if (order == IdentityOrder::random) {
    return std::make_unique<RandomIdentitySampler>(identities, seed);
  }
  return std::make_unique<NaiveIdentitySampler>(identities, std::ssize(labels), seed);
}

std::unique_ptr<Sampler> balanced_sampler(std::span<const std::int32_t> labels,
                                          std::span<const std::int32_t> cameras, Index batch,
                                          Index per_identity, std::uint64_t seed) {
  return std::make_unique<BalancedIdentitySampler>(group_by_identity(labels, batch, per_identity),
                                                   cameras, seed);
}

}  // namespace lockstep::data
