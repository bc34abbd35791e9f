#include "tasks/reid/similarities.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "lockstep/graph/ops.hpp"

namespace lockstep::tasks::reid {
namespace {

constexpr Index kTileColumns = 2048;
constexpr Index kTileLanes = 8;

/// Adds the squares of term(0) to term(count - 1), in a fixed order that vectorises.
template <class Term>
float sum_of_squares(Index count, Term term) {
  constexpr Index kSums = 16;
  std::array<float, kSums> sums{};
  Index k = 0;
  for (; k + kSums <= count; k += kSums) {
    for (Index i = 0; i < kSums; ++i) sums[i] += term(k + i) * term(k + i);
  }
  for (; k < count; ++k) sums[k % kSums] += term(k) * term(k);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// The dot products of some rows of a matrix with some others.
class Tile {
 public:
  Tile(device::Device& device, const Tensor& matrix, Index rows, Index columns)
      : matrix_(&matrix),
        rows_(Tensor::zeros(DType::f32, {round_up(rows, kTileLanes), matrix.shape[1]})),
        columns_(Tensor::zeros(DType::f32, {round_up(columns, kTileLanes), matrix.shape[1]})),
        arena_(device),
        state_(device, variables_, 0),
        plan_(build(), state_, arena_, nullptr) {}

  void set_rows(Range part) { set("rows", part, rows_); }

  /// [rows, columns], and some more of each.
  Tensor products(Range part) {
    set("columns", part, columns_);
    plan_.run();
    return plan_.get("products");
  }

 private:
  graph::Graph build() {
    graph::Graph graph(variables_, {rows_.shape[0], kTileLanes}, graph::Phase::evaluation);
    const graph::Value rows = graph.input("rows", {DType::f32, rows_.shape});
    const graph::Value columns =
        graph.input("columns", {DType::f32, columns_.shape, graph::Placement::replicated});
    graph.output("products", linear(graph, rows, columns));
    return graph;
  }

  void set(const std::string& input, Range part, Tensor& padded) {
    const Index width = matrix_->shape[1];
    const auto values = matrix_->as<float>().subspan(part.begin * width, part.size() * width);
    const std::span<float> all = padded.as<float>();
    std::fill(std::ranges::copy(values, all.begin()).out, all.end(), 0.0F);
    plan_.set(input, padded);
  }

  const Tensor* matrix_;
  Tensor rows_;
  Tensor columns_;
  graph::Variables variables_;
  /// Not the model's: if that had to grow, some ranks would capture their step again and others
  /// not.
  graph::Arena arena_;
  graph::State state_;
  graph::Plan plan_;
};

}  // namespace

FeatureSpace::FeatureSpace(const Tensor& features, Distance distance)
    : features_(&features), distance_(distance), squares_(size()), scales_(size(), 1) {
  const Index width = features.shape[1];
  for (Index i = 0; i < size(); ++i) {
    const float* row = &features.as<float>()[i * width];
    squares_[i] = sum_of_squares(width, [=](Index k) { return row[k]; });
    if (distance == Distance::cosine) scales_[i] = 1 / std::max(std::sqrt(squares_[i]), 1e-12F);
  }
}

void FeatureSpace::to_similarities(Index image, Range others, float* products) const {
  const bool cosine = distance_ == Distance::cosine;
  const std::vector<float>& terms = cosine ? scales_ : squares_;
  const float own = terms[image];
  const float* theirs = &terms[others.begin];
  const Index count = others.size();
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    products[i] = cosine ? products[i] * own * theirs[i] : 2 * products[i] - (own + theirs[i]);
  }
}

float FeatureSpace::squared_gap(Index a, Index b) const {
  const Index width = features_->shape[1];
  const float* first = &features_->as<float>()[a * width];
  const float* second = &features_->as<float>()[b * width];
  return sum_of_squares(width, [=, one = scales_[a], other = scales_[b]](Index k) {
    return first[k] * one - second[k] * other;
  });
}

void compare(comm::World& world, device::Device& device, const FeatureSpace& space,
             const Comparison& comparison) {
  const auto& [blocks, others, visit, finish] = comparison;
  const Range mine = blocks.of_rank(world.rank(), world.size());
  if (mine.size() == 0) return;
  Tile tile(device, space.features(), std::min(blocks.size, blocks.count),
            std::min(kTileColumns, others.size()));
  for (Index block = mine.begin; block < mine.end; ++block) {
    const Range images = blocks.items(block);
    tile.set_rows(images);
    for (Index first = others.begin; first < others.end; first += kTileColumns) {
      world.poll();
      const Range part{first, std::min(first + kTileColumns, others.end)};
      Tensor products = tile.products(part);
      for (Index image = images.begin; image < images.end; ++image) {
        const std::span<float> row =
            products.as<float>().subspan((image - images.begin) * products.shape[1], part.size());
        space.to_similarities(image, part, row.data());
        visit(image, part, row);
      }
    }
    if (finish) finish(images);
  }
}

}  // namespace lockstep::tasks::reid
