#include <algorithm>
#include <utility>

#include "nn/backbones/vit.hpp"

namespace lockstep::nn {
namespace {

class WindowedTransformer final : public VisionTransformer {
 public:
  WindowedTransformer(const config::Recipe& recipe, Windowing windowing)
      : VisionTransformer(recipe), side_(windowing.side), maps_(std::move(windowing.maps)) {}

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    graph::Graph& graph = scope.graph();
    const PatchGrid grid = grid_of(graph, images);
    const PatchGrid window{grid.height / side_, grid.width / side_};
    const auto is_mapped = [&](Index number) { return std::ranges::count(maps_, number) > 0; };
    std::vector<FeatureMap> maps;
    Value x = into_windows(graph, tokens(scope, images), window);
    for (Index i = 0; i < sizes().depth; ++i) {
      x = block(scope, x, i, {.runs = is_mapped(i) ? 1 : side_ * side_});
      if (is_mapped(i + 1)) {
        maps.push_back({out_of_windows(graph, final_norm(scope, x), window), sizes().patch});
      }
    }
    return maps;
  }

 private:
  /// [N, windows, `count`, C].
  Value by_window(graph::Graph& graph, Value x, Index count) const {
    return reshape(graph, x, {graph.batch(), side_ * side_, count, sizes().width},
                   graph::Layout::plain);
  }

  /// Window after window, each led by the class token.
  Value into_windows(graph::Graph& graph, Value x, PatchGrid window) const {
    const Index windows = side_ * side_;
    const Value leaders = concatenate(graph, std::vector(windows, slice_rows(graph, x, {0, 1})), 1);
    const Value lines =
        reshape(graph, slice_rows(graph, x, {1, 1 + windows * window.cells()}),
                {graph.batch(), side_, window.height, side_, window.width * sizes().width});
    const Value patches = by_window(graph, transpose(graph, lines, 2, 3), window.cells());
    return reshape(graph, concatenate(graph, {by_window(graph, leaders, 1), patches}, 2),
                   {graph.batch(), windows * (1 + window.cells()), sizes().width});
  }

  Value out_of_windows(graph::Graph& graph, Value x, PatchGrid window) const {
    const Index count = 1 + window.cells();
    const Value lines =
        reshape(graph, slice(graph, by_window(graph, x, count), 2, {1, count}),
                {graph.batch(), side_, side_, window.height, window.width * sizes().width});
    return reshape(graph, transpose(graph, lines, 2, 3),
                   {graph.batch(), side_ * window.height, side_ * window.width, sizes().width});
  }

  Index side_;
  std::vector<Index> maps_;
};

}  // namespace

std::unique_ptr<Backbone> make_windowed_vit(const config::Recipe& recipe, Windowing windowing) {
  return std::make_unique<WindowedTransformer>(recipe, std::move(windowing));
}

}  // namespace lockstep::nn
