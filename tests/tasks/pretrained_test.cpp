#include "lockstep/tasks/pretrained.hpp"

#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "support/task_recipe.hpp"
#include "support/throws.hpp"

namespace lockstep::tasks {
namespace {

using ::testing::HasSubstr;
using testing::throws_with;

config::Recipe recipe_for(const std::string& task) {
  return testing::task_recipe("{batch: 8, image.size: [8, 8], model.backbone: resnet8}",
                              {"task=" + task});
}

struct Network {
  config::Recipe recipe;
  std::unique_ptr<Task> task;
  std::unique_ptr<device::Device> device = device::open_cpu({});
  graph::Variables variables;
  std::unique_ptr<graph::State> state;

  Network(const std::string& name, Index classes, std::uint64_t seed)
      : recipe(recipe_for(name)), task(make_task(recipe, {.classes = classes})) {
    prediction_graph(*task, variables);
    state = std::make_unique<graph::State>(*device, variables, seed);
  }

  NamedTensors file() const {
    NamedTensors tensors;
    for (const auto& [path, tensor] : state->read()) {
      tensors[path.substr(path.find('/') + 1)] = tensor;
    }
    return tensors;
  }
  std::string load(const NamedTensors& weights) const {
    return load_weights(task->map_weights(weights), *state);
  }
};

TEST(Pretrained, ClassifierBecomesAReidBackbone) {
  NamedTensors weights = Network("classify", 10, 1).file();
  weights["bn1.num_batches_tracked"] = Tensor::zeros(DType::i64, {});
  const Network reid("reid", 5, 2);
  EXPECT_THAT(reid.load(weights), HasSubstr("heads.weight"));
  EXPECT_EQ(reid.file().at("backbone.layer2.0.conv1.weight"), weights.at("layer2.0.conv1.weight"));
}

TEST(Pretrained, HeadIsKeptOnlyForTheSameClassCount) {
  const NamedTensors weights = Network("classify", 10, 1).file();
  const Network same("classify", 10, 2);
  EXPECT_THAT(same.load(weights), HasSubstr("all"));
  EXPECT_EQ(same.file(), weights);
  EXPECT_THAT(Network("classify", 4, 2).load(weights), HasSubstr("fc.bias, fc.weight"));
}

TEST(Pretrained, MisfitsAreNamed) {
  const Network model("classify", 10, 1);
  const auto loading = [&](const std::function<void(NamedTensors&)>& spoil) {
    return [&model, spoil] {
      NamedTensors weights = model.file();
      spoil(weights);
      model.load(weights);
    };
  };
  EXPECT_THAT(loading([](NamedTensors& w) { w.erase("bn1.bias"); }),
              throws_with<BadInput>("nothing for bn1.bias"));
  EXPECT_THAT(loading([](NamedTensors& w) { w["layer9.weight"] = w["bn1.bias"]; }),
              throws_with<BadInput>("no place for layer9.weight"));
  EXPECT_THAT(loading([](NamedTensors& w) { w["conv1.weight"] = w["bn1.bias"]; }),
              throws_with<BadInput>("conv1.weight is [16]", "[16, 3, 3, 3]"));
  EXPECT_THAT(loading([](NamedTensors& w) { w["bn1.bias"].as<float>()[3] = NAN; }),
              throws_with<BadInput>("bn1.bias is not finite"));
}

}  // namespace
}  // namespace lockstep::tasks
