#include "data/pack/earlier_pack.hpp"

#include <map>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/numbers.hpp"

#include "data/shards/shard.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// The images compared are evenly spread. Names alone would not do: MNIST's are those of
/// Fashion-MNIST.
constexpr Index kImagesCompared = 64;

struct PackedImage {
  std::uint64_t checksum = 0;
  /// How many images it stands for.
  double weight = 0;
};

/// By origin.
using PackedImages = std::map<std::string, PackedImage>;

void pick_images(const fs::path& shard, Index wanted, PackedImages& images) {
  try {
    const io::Hdf5Reader file(shard);
    const auto origins = file.read_strings("origins");
    const auto checksums = file.read_array<std::uint64_t>("checksums");
    const Index samples = std::ssize(origins);
    const Index count = std::min(wanted, samples);
    for (Index i = 0; i < count; ++i) {
      const Index sample = i * samples / count;
      images[origins[sample]] = {checksums.at(sample * (std::ssize(checksums) / samples)),
                                 real(samples) / real(count)};
    }
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // Nothing of value is left in it.
  }
}

}  // namespace

bool packs_same_dataset(const fs::path& folder, const Source& source) {
  std::vector<std::string> shards = names_in(folder);
  std::erase_if(shards, std::not_fn(is_shard_name));
  const Index count = std::min(std::ssize(shards), kImagesCompared);
  PackedImages images;
  for (Index i = 0; i < count; ++i) {
    pick_images(folder / shards[i * std::ssize(shards) / count], kImagesCompared / count, images);
    source.pack_ranks->advance();
  }
  if (images.empty()) return true;

  double found = 0;
  for (const SourceSplit& split : source.splits) {
    const Checker checker(source, split);
    for (Index sample = 0; sample < std::ssize(split.origins); ++sample) {
      const auto image = images.find(split.origins[sample]);
      if (image == images.end()) continue;
      const Checked now = checker.check_some({sample, sample + 1}, 1).front();
      if (checksum(now.image) != image->second.checksum) continue;
      found += image->second.weight;
      images.erase(image);
    }
  }
  double lost = 0;
  for (const auto& [origin, image] : images) lost += image.weight;
  return found > lost;
}

}  // namespace lockstep::data
