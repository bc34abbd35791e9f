// Each family of models, whole but thin, in what a GPU would run: its kernels and 16-bit types.

#include <algorithm>
#include <filesystem>

#include "lockstep/data/loader/loader.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/passes.hpp"
#include "lockstep/graph/turns.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "support/cuda.hpp"
#include "support/launch_by_launch.hpp"
#include "support/paper_gpu.hpp"

namespace lockstep::run {
namespace {

struct Shrunk {
  std::string name;
  std::string file;
  std::vector<std::string> changes;

  friend std::ostream& operator<<(std::ostream& out, const Shrunk& s) { return out << s.name; }
};

std::vector<Shrunk> families() {
  const std::vector<std::string> reid{"model.width=4", "model.blocks=[1, 1, 2, 1]",
                                      "image.size=[48, 32]", "sampler.per_identity=2"};
  const std::vector<std::string> paddle{"model.width=0.0625", "model.neck.width=0.0625",
                                        "augment.sizes=[96]", "image.size=[96, 96]"};
  return {
      {"Agw", "reid/agw-r50", reid},
      {"Mgn", "reid/mgn-r50-ibn", reid},
      {"YoloFastest", "detect/yolo-fastest-bccd", {"image.size=[64, 64]"}},
      {"PpYolo", "detect/ppyolo", paddle},
      {"PpYoloV2", "detect/ppyolov2", paddle},
      {"RfDetr",
       "detect/rfdetr-nano",
       {"model.width=16", "model.depth=3", "model.patch=8", "model.maps=[2, 3]",
        "model.position_grid=[3, 3]", "model.decoder.width=16", "model.decoder.hidden=24",
        "model.decoder.heads=2", "model.decoder.sampling_heads=2", "model.decoder.queries=10",
        "model.decoder.groups=2", "augment.size_steps=0", "image.size=[32, 32]"}},
      {"DbNet", "text/dbnet-r18", {"model.width=4", "model.fpn_channels=8", "image.size=[64, 64]"}},
  };
}

config::Recipe recipe_of(const Shrunk& shrunk, std::vector<std::string> changes) {
  // On a GPU host, the program may have been built in another checkout.
  std::string path = "inputs/" + shrunk.file + ".yaml";
  if (!std::filesystem::exists(path)) path.insert(0, LOCKSTEP_SOURCE_DIR "/");
  changes.insert(changes.begin(), shrunk.changes.begin(), shrunk.changes.end());
  return parse_recipe(io::read_text(path, 1U << 20U), path, changes);
}

/// After some steps on the CPU. At first, the branches that start at zero, such as a deformable
/// convolution's offsets and a non-local block, give their kernels nothing to get wrong.
NamedTensors trained_model(const config::Recipe& recipe, const tasks::Task& task,
                           const NamedTensors& inputs) {
  graph::Variables variables;
  const tasks::TrainingGraph step =
      tasks::training_graph(task, variables, {4, 2}, nn::optimizer_options(recipe));
  const auto cpu = device::open_cpu({});
  graph::State state(*cpu, variables, 1);
  graph::Arena arena(*cpu);
  graph::Plan plan(step.graph, state, arena, nullptr);
  for (Index number = 0; number < 3; ++number) {
    tasks::set_inputs(plan, inputs);
    tasks::set_step(plan, number);
    plan.run();
  }
  NamedTensors model = state.read();
  std::erase_if(model, [](const auto& entry) { return !entry.first.starts_with("model/"); });
  return model;
}

/// One whole step, with its update.
void expect_a_step_like_the_cpus(const Shrunk& shrunk, DType precision) {
  const config::Recipe recipe = recipe_of(shrunk, {"batch=4", "optimizer.kind=adam"});
  const auto task = tasks::make_task(recipe, {.classes = 3});
  graph::Variables variables(precision);
  const tasks::TrainingGraph step =
      tasks::training_graph(*task, variables, {4, 2}, nn::optimizer_options(recipe));
  const auto feed = task->training_feed();
  NamedTensors inputs = data::Loader(*feed, {0, 4}, {0, 1}, 1).next();
  inputs["learning_rate"] = Tensor::from_floats({}, std::array{1e-3F});
  NamedTensors state = trained_model(recipe, *task, inputs);
  // From its initial value, the scale would overflow and the step would be skipped.
  if (precision == DType::f16)
    state["optimizer/loss_scale"] = Tensor::from_floats({}, std::array{1.0F});
  const auto [before, after] = testing::expect_each_launch_like_the_cpus(step.graph, inputs, state);
  // Not a class token, whose gradient may come only through scales of 1e-5 and so vanish in fp16.
  const std::string first_weight =
      "model/" +
      std::ranges::find(variables.all(), graph::Role::weight, &graph::Variable::role)->name;
  EXPECT_FALSE(after.at(first_weight) == before.at(first_weight)) << "no update was made";
}

/// A line for each, with its channel and the bytes that arrive.
std::string collectives_of(graph::Graph graph, device::Device& device) {
  ready_for_device(graph, device.info());
  graph::Lowering lower(graph, device, nullptr);
  lower.whole_graph();
  std::string lines;
  for (const graph::LoweredLaunch& launch : lower.launches()) {
    if (!launch.channel) continue;
    Index arriving = 0;
    for (const graph::Access& access : launch.accesses) {
      arriving += access.writes ? access.bytes.size() : 0;
    }
    lines += fmt::format("{} {} {}\n", launch.name, static_cast<int>(*launch.channel), arriving);
  }
  return lines;
}

/// Ranks arrange their collectives without a word to each other, though they hold other lanes and
/// each takes turns and recomputes as its memory demands. One that came to another order would hang
/// the job.
void expect_one_order_of_collectives(const config::Recipe& recipe, DType precision, bool frozen) {
  testing::PaperGpu gpu;
  const auto task = tasks::make_task(recipe, {.classes = 3});
  std::string expected;
  // They hold 3, 3 and 2 lanes, as 2, 2 and 1 subtrees.
  for (int rank = 0; rank < 3; ++rank) {
    graph::Variables variables(precision);
    graph::Graph step = tasks::training_graph(*task, variables, {8, 8, 3, rank},
                                              nn::optimizer_options(recipe), {.frozen = frozen})
                            .graph;
    if (rank > 0) recompute(step, step.outputs().at("loss"), {0.5 * rank, 0.25 / rank});
    if (rank < 2 && can_take_turns(step)) take_turns(step, rank + 1, gpu.info());
    const std::string found = collectives_of(std::move(step), gpu);
    if (rank == 0) expected = found;
    EXPECT_EQ(found, expected) << "on rank " << rank;
  }
  EXPECT_GT(std::ranges::count(expected, '\n'), 4);
}

class WholeModel : public ::testing::TestWithParam<Shrunk> {};
class WholeModelOnCuda : public testing::CudaTest, public ::testing::WithParamInterface<Shrunk> {};

TEST_P(WholeModel, HasItsCollectivesInOneOrderOnEveryRank) {
  expect_one_order_of_collectives(recipe_of(GetParam(), {"batch=8"}), DType::f16, false);
}

TEST(WholeModelInBuckets, HasItsCollectivesInOneOrderOnEveryRank) {
  const Shrunk wide{"Sbs",
                    "reid/sbs-r50",
                    {"model.width=24", "model.blocks=[1, 1, 2, 2]", "image.size=[48, 32]",
                     "sampler.per_identity=2", "batch=8", "loss.memory.weight=1"}};
  for (const std::string kind : {"none", "bf16", "powersgd"}) {
    const config::Recipe recipe = recipe_of(wide, {"gradients.compression=" + kind});
    for (const bool frozen : {false, true}) {
      SCOPED_TRACE(kind + (frozen ? ", frozen" : ""));
      expect_one_order_of_collectives(recipe, DType::bf16, frozen);
    }
  }
}

TEST(WholeModelInTurns, HasItsCollectivesInOneOrderOnEveryRank) {
  const std::string yaml =
      "{task: classify, batch: 8, steps: 1, optimizer.lr: 0.1, image.size: [32, 32], "
      "model: {backbone: vit_small, depth: 5}}";
  for (const std::string kind : {"none", "bf16", "powersgd"}) {
    const config::Recipe recipe = parse_recipe(yaml, kind, {"gradients.compression=" + kind});
    expect_one_order_of_collectives(recipe, DType::f16, false);
  }
}

TEST_P(WholeModelOnCuda, TakesEachLaunchOfAStepAsTheCpuDoes) {
  const std::vector<DType> offered = device::open_cuda(0)->info().dtypes;
  for (const DType precision : offered) expect_a_step_like_the_cpus(GetParam(), precision);
}

INSTANTIATE_TEST_SUITE_P(, WholeModel, ::testing::ValuesIn(families()));
INSTANTIATE_TEST_SUITE_P(, WholeModelOnCuda, ::testing::ValuesIn(families()));
INSTANTIATE_TEST_SUITE_P(
    Tokens, WholeModelOnCuda,
    ::testing::Values(
        Shrunk{"Dinov2",
               "reid/dinov2",
               {"model.width=32", "model.depth=2", "model.registers=4",
                "model.position_grid=[5, 5]", "image.size=[42, 28]", "sampler.per_identity=2"}},
        Shrunk{"ConvNext",
               "classify/convnext",
               {"model.width=4", "model.blocks=[1, 1, 1, 1]", "image.size=[32, 32]", "lanes=2"}}));

}  // namespace
}  // namespace lockstep::run
