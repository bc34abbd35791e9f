#include "support/cuda.hpp"
#include "support/harness.hpp"
#include "tasks/detect/rfdetr/ops/boxes.hpp"
#include "tasks/detect/rfdetr/ops/loss.hpp"
#include "tasks/random_truths.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

graph::Value free_numbers(graph::Graph& graph, const std::string& name, const Shape& shape) {
  return cast(graph, testing::trainable_samples(graph, name, shape), DType::f32);
}

graph::Value free_boxes(graph::Graph& graph, Index count) {
  return activate(graph, free_numbers(graph, "boxes", {count, 4}), graph::Activation::sigmoid);
}

graph::Value waves_of_moved_boxes(graph::Graph& graph) {
  const graph::Value steps = scale(graph, free_numbers(graph, "steps", {3, 4}), 0.3F);
  const graph::Value moved = moved_boxes(graph, free_boxes(graph, 3), steps);
  return testing::loss_of(graph, box_waves(graph, moved, 8, graph.variables().activation_dtype()));
}

/// Two sets of three queries, which are fewer than some samples' truths.
graph::Value loss_of_sets(graph::Graph& graph) {
  const TruthInputs truths = random_truths(graph);
  const SetProblem problem{free_numbers(graph, "logits", {6, 2}), free_boxes(graph, 6),
                           truths.boxes, truths.labels, 3};
  const graph::Value sums = set_losses(graph, problem, match_queries(graph, problem, {2, 5, 2}));
  return multiply(graph, mean(graph, gather(graph, sums)), per_truth(graph, truths.labels, 2));
}

TEST(RfDetrBoxes, GradientsMatchFiniteDifferences) {
  testing::expect_gradients_match_finite_differences(waves_of_moved_boxes);
}

// The classes' term holds its target constant, so tests/peers checks the losses' gradients.
TEST(RfDetrLoss, HasTheSameBitsOnAnyRanksAndThreads) {
  testing::expect_same_bits_on_any_ranks(loss_of_sets);
}

using RfDetrOpsOnCuda = testing::CudaTest;
TEST_F(RfDetrOpsOnCuda, AgreeWithTheCpu) {
  for (const auto model : {waves_of_moved_boxes, loss_of_sets}) {
    testing::expect_gpu_like_cpu(model);
    testing::expect_same_bits_on_any_ranks(model, testing::Executor::cuda);
  }
}

}  // namespace
}  // namespace lockstep::tasks::detect::rfdetr
