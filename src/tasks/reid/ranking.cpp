#include "tasks/reid/ranking.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "lockstep/graph/ops.hpp"

namespace lockstep::tasks::reid {
namespace {

constexpr Index kQueryBlock = 256;
constexpr Index kGalleryBlock = 2048;

/// Dot products on the device, in tiles of one shape at fixed places, so that a pair's bits do not
/// depend on which rank has it.
class Similarities {
 public:
  Similarities(device::Device& device, const Tensor& gallery)
      : gallery_(&gallery),
        arena_(device),
        state_(device, variables_, 0),
        plan_(tile_graph(variables_, gallery.shape[1]), state_, arena_, nullptr),
        block_(kQueryBlock * gallery.shape[0]) {}

  void compute(const Tensor& queries, Range rows) {
    plan_.set("queries", padded_rows(queries, rows, kQueryBlock));
    const Chunks tiles{gallery_->shape[0], kGalleryBlock};
    for (Index i = 0; i < ceil_div(tiles.count, tiles.size); ++i) {
      const Range columns = tiles.items(i);
      plan_.set("gallery", padded_rows(*gallery_, columns, kGalleryBlock));
      plan_.run();
      const Tensor tile = plan_.get("products");
      for (Index row = 0; row < rows.size(); ++row) {
        std::copy_n(&tile.as<float>()[row * kGalleryBlock], columns.size(),
                    &block_[row * tiles.count + columns.begin]);
      }
    }
  }

  /// `row` counts from the block's first query.
  std::span<const float> of(Index row) const {
    return std::span(block_).subspan(row * gallery_->shape[0], gallery_->shape[0]);
  }

 private:
  static graph::Graph tile_graph(graph::Variables& variables, Index width) {
    graph::Graph graph(variables, {kQueryBlock, comm::default_lanes(kQueryBlock)},
                       graph::Phase::evaluation);
    const graph::Value queries = graph.input("queries", {DType::f32, {kQueryBlock, width}});
    const graph::Value gallery =
        graph.input("gallery", {DType::f32, {kGalleryBlock, width}, graph::Placement::replicated});
    graph.output("products", linear(graph, queries, gallery));
    return graph;
  }

  static Tensor padded_rows(const Tensor& matrix, Range rows, Index count) {
    const Index width = matrix.shape[1];
    Tensor part = Tensor::zeros(DType::f32, {count, width});
    std::ranges::copy(matrix.as<float>().subspan(rows.begin * width, rows.size() * width),
                      part.as<float>().begin());
    return part;
  }

  const Tensor* gallery_;
  graph::Variables variables_;
  /// Not the model's: if that had to grow, some ranks would capture their step again and others
  /// not.
  graph::Arena arena_;
  graph::State state_;
  graph::Plan plan_;
  std::vector<float> block_;
};

/// A query's row in what the ranks share.
struct Outcome {
  double counts = 0;
  QueryScore score;
};

}  // namespace

std::optional<QueryScore> score_query(std::span<const float> similarities, std::int32_t label,
                                      std::int32_t camera, const Identities& gallery) {
  const auto ranks_before = [&](Index a, Index b) {
    return similarities[a] != similarities[b] ? similarities[a] > similarities[b] : a < b;
  };
  std::vector<Index> matches;
  for (Index i = 0; i < std::ssize(similarities); ++i) {
    if (gallery.labels[i] == label && gallery.cameras[i] != camera) matches.push_back(i);
  }
  if (matches.empty()) return std::nullopt;

  // Only the matches are sorted; every stranger is counted into the gap where it falls.
  std::ranges::sort(matches, ranks_before);
  std::vector<Index> strangers_just_before(matches.size());
  for (Index i = 0; i < std::ssize(similarities); ++i) {
    if (gallery.labels[i] == label || !ranks_before(i, matches.back())) continue;
    ++strangers_just_before[std::ranges::lower_bound(matches, i, ranks_before) - matches.begin()];
  }
  double found = 0;
  double rank = 0;
  double precisions = 0;
  for (const Index strangers : strangers_just_before) {
    found += 1;
    rank += static_cast<double>(strangers + 1);
    precisions += found / rank;
  }
  return QueryScore{strangers_just_before[0] == 0 ? 1.0 : 0.0, precisions / found, found / rank};
}

void check_matchable(const Identities& queries, const Identities& gallery) {
  std::map<std::int32_t, std::set<std::int32_t>> cameras_of;
  for (std::size_t i = 0; i < gallery.labels.size(); ++i) {
    cameras_of[gallery.labels[i]].insert(gallery.cameras[i]);
  }
  for (std::size_t i = 0; i < queries.labels.size(); ++i) {
    const auto& cameras = cameras_of[queries.labels[i]];
    if (cameras.size() > cameras.count(queries.cameras[i])) return;
  }
  throw BadInput(
      "no query can be matched: the gallery must show a query's identity from another camera. "
      "Check the identity and camera numbers in the file names");
}

Metrics rank_gallery(comm::World& world, device::Device& device, const Embedded& queries,
                     const Embedded& gallery) {
  check_matchable(queries.identities, gallery.identities);
  const Chunks blocks{queries.features.shape[0], kQueryBlock};
  Tensor outcomes = Tensor::zeros(DType::f64, {blocks.count, sizeof(Outcome) / sizeof(double)});
  Similarities similarities(device, gallery.features);
  const Range mine = blocks.of_rank(world.rank(), world.size());
  for (Index block = mine.begin; block < mine.end; ++block) {
    world.poll();
    const Range rows = blocks.items(block);
    similarities.compute(queries.features, rows);
    for (Index query = rows.begin; query < rows.end; ++query) {
      const auto score =
          score_query(similarities.of(query - rows.begin), queries.identities.labels[query],
                      queries.identities.cameras[query], gallery.identities);
      if (score) outcomes.as<Outcome>()[query] = {1, *score};
    }
  }
  share_rows(world, blocks, outcomes);

  Outcome sum;
  for (const auto& [counts, score] : outcomes.as<Outcome>()) {
    sum.counts += counts;
    sum.score.first_is_match += score.first_is_match;
    sum.score.average_precision += score.average_precision;
    sum.score.inverse_negative_penalty += score.inverse_negative_penalty;
  }
  return {{"rank1", sum.score.first_is_match / sum.counts},
          {"mAP", sum.score.average_precision / sum.counts},
          {"mINP", sum.score.inverse_negative_penalty / sum.counts}};
}

}  // namespace lockstep::tasks::reid
