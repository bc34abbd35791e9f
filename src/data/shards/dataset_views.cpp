// Datasets that take other samples from the same shards: to train on, or to score.

#include <algorithm>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/shards/manifest.hpp"

#include "data/layouts/reid/common.hpp"

namespace lockstep::data {
namespace {

/// The columns of `parts`, one part after another. `known` is any split of their dataset.
Columns columns_of(const std::vector<Split>& parts, const SplitRecord& known) {
  Columns columns;
  for (const auto& [name, ignored] : known.columns) {
    for (const Split& part : parts) {
      std::ranges::copy(part.column(name), std::back_inserter(columns[name]));
    }
  }
  return columns;
}

Split selection(const std::string& name, const std::vector<Split>& parts, const Columns& columns,
                const std::vector<Index>& samples) {
  auto record = std::make_shared<SplitRecord>(SplitRecord{name});
  for (const auto& [column, values] : columns) {
    std::vector<std::int32_t>& chosen = record->columns[column];
    for (const Index sample : samples) chosen.push_back(values[sample]);
  }
  return {std::move(record), parts, samples};
}

/// The samples of `split` whose images are in none of `others`.
std::vector<Index> samples_apart(const Split& split, const std::vector<Split>& others) {
  std::vector<std::uint64_t> taken;
  for (const Split& other : others) std::ranges::copy(other.checksums(), std::back_inserter(taken));
  std::ranges::sort(taken);
  std::vector<Index> samples;
  for (Index sample = 0; const std::uint64_t image : split.checksums()) {
    if (!std::ranges::binary_search(taken, image)) samples.push_back(sample);
    ++sample;
  }
  return samples;
}

}  // namespace

void Dataset::replace(const std::string& name, Split split) {
  std::erase_if(splits_, [&](const auto& one) { return one.first == name; });
  splits_.emplace_back(name, std::move(split));
}

Dataset Dataset::without_overlap() const {
  if (!has("train")) return *this;
  std::vector<Split> held_out;
  for (const auto& [name, split] : splits_) {
    if (name != "train") held_out.push_back(split);
  }
  const Split& train = split("train");
  const std::vector<Index> kept = samples_apart(train, held_out);
  Dataset view = *this;
  if (kept.empty() || std::ssize(kept) == train.size()) return view;
  view.replace("train",
               selection("train", {train}, columns_of({train}, manifest_->splits.front()), kept));
  view.hash_ = Hasher().add(hash_).add("without overlap").hex();
  return view;
}

Dataset Dataset::with_independent_test() const {
  const Split& test = split("test");
  const std::vector<Index> kept = samples_apart(test, scored());
  Dataset view = *this;
  if (kept.empty()) {
    std::erase_if(view.splits_, [](const auto& one) { return one.first == "test"; });
  } else if (std::ssize(kept) < test.size()) {
    view.replace("test",
                 selection("test", {test}, columns_of({test}, manifest_->splits.front()), kept));
  }
  return view;
}

/// `parts` begin with "train".
void Dataset::score_together(const std::vector<Split>& parts) {
  Columns columns = columns_of(parts, manifest_->splits.front());
  std::vector<Index> samples(columns.begin()->second.size());
  std::iota(samples.begin(), samples.end(), Index{0});
  if (kind() != "reid") {
    replace("val", selection(scored_name_, parts, columns, samples));
    return;
  }
  // The held-out identities have a numbering of their own.
  std::vector<std::int32_t>& labels = columns.at("label");
  for (std::int32_t& label : std::span(labels).subspan(parts.front().size())) {
    label += static_cast<std::int32_t>(class_names().size());
  }
  ReidImages images;
  for (const Index i : samples) {
    images.push_back({.identity = std::to_string(labels[i]), .camera = columns.at("camera")[i]});
  }
  const auto [query, gallery] = choose_queries(images);
  if (query.empty()) {
    throw BadInput(
        "no identity in {} is seen by two cameras, so no query has a match. Check the cameras",
        folder_.string());
  }
  replace("query", selection("query", parts, columns, query));
  replace("gallery", selection("gallery", parts, columns, gallery));
}

Dataset Dataset::scoring(const std::string& split) const {
  Dataset view = *this;
  const bool has_own = !scored().empty();
  std::string chosen = split;
  if (split == "val") {
    // Without any of these there is nothing to score, which the task reports.
    if (has_own || !(has("test") || unsplit())) return view;
    chosen = has("test") ? "test" : "train";
  }
  if (has_own && chosen == scored_name_) return view;
  // Queries and a gallery are the only test that there is, also where packing drew them.
  if (has_own && chosen == "test" && kind() == "reid") return view;

  view.scored_name_ = chosen;
  if (chosen == "all") {
    if (!unsplit()) {
      throw BadInput(
          "eval.split=all is for a dataset without splits, and {} has its own. Name one of them",
          folder_.string());
    }
    std::vector<Split> parts = scored();
    parts.insert(parts.begin(), this->split("train"));
    view.score_together(parts);
  } else if (chosen == "train") {
    view.score_together({this->split(chosen)});
  } else {
    view.replace("val", this->split(chosen));
  }
  return view;
}

std::vector<Split> Dataset::scored() const {
  std::vector<Split> splits;
  for (const char* name : {"val", "query", "gallery"}) {
    if (has(name)) splits.push_back(split(name));
  }
  return splits;
}

}  // namespace lockstep::data
