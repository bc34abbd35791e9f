#include "data/pack/hold_out.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "data/pack/checker.hpp"

namespace lockstep::data {
namespace {

/// Changing this rule would turn images that existing runs have trained on into held-out ones.
constexpr std::uint64_t kImagesHeldOutOneIn = 10;
constexpr Index kSamplesSortedAtOnce = 1024;

/// In rising order. One that cannot be read stays in "train", where packing reports it.
std::vector<Index> held_out_samples(const Source& source, const SourceSplit& train, int threads) {
  const Checker checker(source, train);
  const Index count = std::ssize(train.origins);
  const auto sort_block = [&](Index block) {
    const Index first = block * kSamplesSortedAtOnce;
    WorkResult held_out;
    Index sample = first;
    for (const auto& sum :
         checker.checksums({first, std::min(first + kSamplesSortedAtOnce, count)}, threads)) {
      if (sum && *sum % kImagesHeldOutOneIn == 0) held_out.numbers.push_back(sample);
      ++sample;
    }
    return held_out;
  };
  std::vector<Index> samples;
  for (const WorkResult& block :
       source.pack_ranks->share(ceil_div(count, kSamplesSortedAtOnce), sort_block)) {
    samples.insert(samples.end(), block.numbers.begin(), block.numbers.end());
  }
  return samples;
}

SourceSplit split_of(const SourceSplit& whole, std::string name, std::vector<Index> samples) {
  SourceSplit part{.name = std::move(name), .units = whole.units};
  for (const Index sample : samples) {
    part.origins.push_back(whole.origins[sample]);
    for (const auto& [column, values] : whole.columns)
      part.columns[column].push_back(values[sample]);
    if (!whole.places.empty()) part.places.push_back(whole.places[sample]);
    if (!whole.annotations.empty()) part.annotations.push_back(whole.annotations[sample]);
  }
  if (whole.open) {
    part.open = [open = whole.open, samples = std::move(samples)]() -> SampleReader {
      return [read = open(), samples](Index sample) { return read(samples[sample]); };
    };
  }
  return part;
}

/// For an image, its classes; in a dataset of boxes or words, the classes of its objects.
std::vector<bool> classes_in(const SourceSplit& split, std::size_t classes) {
  std::vector<bool> present(classes);
  for (Index sample = 0; sample < std::ssize(split.origins); ++sample) {
    for (const std::int32_t label : classes_of(split.columns, sample)) present[label] = true;
  }
  for (const Annotation& annotation : split.annotations) {
    for (const Object& object : annotation.objects) present[object.label] = true;
  }
  return present;
}

void note_untrained_classes(Source& source, const SourceSplit& train, const SourceSplit& val) {
  const std::vector<bool> trained = classes_in(train, source.class_names.size());
  const std::vector<bool> scored = classes_in(val, source.class_names.size());
  for (std::size_t i = 0; i < trained.size(); ++i) {
    if (trained[i] || !scored[i]) continue;
    source.notes.push_back(fmt::format(
        "All images of the class '{}' fell to val, so it cannot be learnt. Add some more.",
        source.class_names[i]));
  }
}

}  // namespace

std::optional<Source> with_held_out_images(const Source& source, int threads) {
  const auto has = [&](const char* name) {
    return std::ranges::count(source.splits, name, &SourceSplit::name) > 0;
  };
  // Re-identification holds out whole identities, which its layouts know without reading.
  if (source.kind == "reid" || !has("train") || has("val")) return std::nullopt;

  const SourceSplit& all = source.splits.front();
  const Index count = std::ssize(all.origins);
  const std::vector<Index> held_out = held_out_samples(source, all, threads);
  Source divided = source;
  divided.unsplit = source.splits.size() == 1;
  if (held_out.empty() || std::ssize(held_out) == count) {
    divided.notes.push_back(fmt::format(
        "There is no validation split, and the training images are too few to give one: {}.",
        count));
    return divided;
  }
  std::vector<Index> kept;
  for (Index sample = 0; sample < count; ++sample) {
    if (!std::ranges::binary_search(held_out, sample)) kept.push_back(sample);
  }
  divided.splits.front() = split_of(all, "train", std::move(kept));
  divided.splits.insert(divided.splits.begin() + 1, split_of(all, "val", held_out));
  divided.splits[1].may_be_empty = true;
  divided.notes.push_back(fmt::format(
      "There is no validation split, so val is {} of the {} training images: about 1 in {}, each "
      "chosen by its own content.",
      held_out.size(), count, kImagesHeldOutOneIn));
  note_untrained_classes(divided, divided.splits[0], divided.splits[1]);
  return divided;
}

}  // namespace lockstep::data
