// Any backbone serves any task that its feature maps fit.

#include <cstdlib>
#include <iostream>
#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/graph/plan.hpp"
#include "lockstep/tasks/pretrained.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "support/task_recipe.hpp"
#include "support/throws.hpp"

namespace lockstep::tasks {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::task_recipe;
using testing::throws_with;
using Assignments = std::vector<std::string>;

/// As a transformer, it has one stride. It is registered as a program outside the tree would.
class Patches final : public nn::Backbone {
 public:
  explicit Patches(Index side) : side_(side) {}

  std::vector<nn::FeatureMap> build(const nn::Scope& scope, graph::Value images) const override {
    const nn::Conv layer{.channels = 8, .kernel = side_, .stride = side_, .padding = 0};
    return {{nn::conv_norm(scope / "embed", images, layer, nn::Activation::relu), side_}};
  }

 private:
  Index side_;
};

class AnyBackbone : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (nn::find_backbone("patches") != nullptr) return;
    nn::register_backbone({.names = {"patches"},
                           .keys = {config::integer("model.patch", "16", "A patch's side.")},
                           .make = [](const config::Recipe& recipe) {
                             return std::make_unique<Patches>(recipe.integer("model.patch"));
                           }});
  }
};

bool has_one_stride(const std::string& backbone) {
  return backbone.starts_with("vit") || backbone.starts_with("dinov2");
}

config::Recipe thin_pair(const std::string& task, const std::string& backbone,
                         Assignments more = {}) {
  more.insert(more.begin(), {"task=" + task, "model.backbone=" + backbone});
  const bool detects = task == "detect";
  if (detects) more.insert(more.end(), {"model.neck.width=0.03", "augment.sizes=[64]"});
  if (task == "text") more.emplace_back("model.fpn_channels=8");
  if (backbone.starts_with("mobilenet")) more.emplace_back("model.scale=0.1");
  if (has_one_stride(backbone)) {
    more.insert(more.end(), {detects ? "model.width=0.125" : "model.width=8", "model.depth=1"});
  }
  const bool staged = backbone.starts_with("convnext") || backbone.starts_with("resnest");
  if (staged) more.emplace_back("model.blocks=[1, 1, 1, 1]");
  if (backbone.starts_with("resnet") || staged)
    more.emplace_back(detects ? "model.width=0.06" : "model.width=4");
  return task_recipe("{batch: 8, image.size: [64, 64]}", more);
}

/// Of a training step and of evaluation.
void make_plans(const config::Recipe& recipe) {
  const auto task = make_task(recipe, {.classes = 3});
  graph::Variables variables;
  const TrainingGraph step =
      training_graph(*task, variables, {8, 1}, nn::optimizer_options(recipe));
  const graph::Graph prediction = prediction_graph(*task, variables, comm::Lanes(1, 1));
  const auto device = device::open_cpu({});
  graph::State state(*device, variables, 1);
  graph::Arena arena(*device);
  const graph::Plan training(step.graph, state, arena, nullptr);
  const graph::Plan evaluation(prediction, state, arena, nullptr);
  EXPECT_GT(arena.bytes(), 0);
}

TEST_F(AnyBackbone, BuildsAPlanUnderEveryTaskOrIsRefusedByName) {
  std::set<std::string> refused;
  std::set<std::string> lacking_strides;
  for (const std::string& task : task_names()) {
    for (const std::string& backbone : nn::backbone_key("").choices) {
      // The wider ones differ in nothing else, and no key makes them thin.
      const bool osnet = backbone.starts_with("osnet");
      if (osnet && backbone != "osnet_x0_25") continue;
      if ((task == "detect" || task == "text") &&
          (osnet || backbone == "patches" || backbone == "resnet8" || has_one_stride(backbone))) {
        lacking_strides.insert(fmt::format("{} {}", task, backbone));
      }
      try {
        make_plans(
            thin_pair(task, backbone, Assignments(task == "text" ? 1 : 0, "eval.size=[64, 64]")));
      } catch (const BadInput& error) {
        EXPECT_THAT(error.what(), HasSubstr("at stride 32, and the backbone " + backbone));
        refused.insert(fmt::format("{} {}", task, backbone));
      }
    }
  }
  EXPECT_EQ(refused, lacking_strides);
}

TEST_F(AnyBackbone, ServesADetectorThatNeedsOnlyItsStrides) {
  make_plans(thin_pair("detect", "patches",
                       {"model.patch=8", "model.strides=[8]", "model.anchors=[9, 9]"}));
  make_plans(thin_pair("detect", "vit_tiny", {"model.strides=[16]", "model.anchors=[9, 9]"}));
  make_plans(thin_pair("detect", "resnet18", {"model.last_stride=1", "model.strides=[16, 8, 4]"}));
}

TEST_F(AnyBackbone, AKeyThatItLacksIsRefused) {
  const auto building = [](const std::string& task, const std::string& backbone,
                           const std::string& assignment) {
    return [=] { make_task(thin_pair(task, backbone, {assignment}), {3}); };
  };
  EXPECT_THAT(building("classify", "mobilenet_v3_small", "model.ibn=true"),
              throws_with<BadInput>("mobilenet_v3_small has no model.ibn", "key of resnet8"));
  // That is MobileNet's default, but still more than this one has.
  EXPECT_THAT(building("reid", "resnet18_vd", "model.squeeze_excite=true"),
              throws_with<BadInput>("resnet18_vd has no model.squeeze_excite"));
  EXPECT_THAT(building("classify", "resnet18", "model.patch=16"),
              throws_with<BadInput>("resnet18 has no model.patch", ", patches."));
  EXPECT_THAT(building("text", "mobilenet_v3_small", "model.deformable=true"),
              throws_with<BadInput>("--set: ", "mobilenet_v3_small has no model.deformable"));
  EXPECT_THAT(building("detect", "patches", "model.width=0.5"),
              throws_with<BadInput>("patches has no model.width"));
  EXPECT_THAT(building("reid", "resnet18_vd", "model.architecture=mgn"),
              throws_with<BadInput>("cannot fork the backbone resnet18_vd"));
}

TEST_F(AnyBackbone, ReplacesARecipesOwnOnceThatOnesKeysAreTakenBack) {
  const std::string yaml = "{task: reid, model: {ibn: true, stem_pool: ceil, non_local: false}}";
  const std::string other = "model.backbone=patches";
  EXPECT_THAT(
      [&] { task_recipe(yaml, {other}); },
      throws_with<BadInput>("recipe:1", "add --set model.ibn=null --set model.stem_pool=null"));
  EXPECT_EQ(task_recipe(yaml, {other, "model.ibn=null", "model.stem_pool=null"}).yaml(),
            task_recipe("task: reid", {other}).yaml());
}

/// Gives its input, 64 pixels high, once for each stride.
struct Misdeclared final : nn::Backbone {
  std::vector<nn::FeatureMap> build(const nn::Scope& /*scope*/, graph::Value x) const override {
    std::vector<nn::FeatureMap> maps(strides.size(), {x});
    for (std::size_t i = 0; i < maps.size(); ++i) maps[i].stride = strides[i];
    return maps;
  }

  std::vector<Index> strides;
};

TEST(FeatureMaps, AreRefusedUnlessTheyAreAsDeclared) {
  const auto building = [](const std::vector<Index>& strides) {
    return [=] {
      Misdeclared backbone;
      backbone.strides = strides;
      graph::Variables variables;
      graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
      feature_maps(backbone, nn::Scope(graph), graph.input("x", {DType::f32, {1, 64, 64, 3}}));
    };
  };
  EXPECT_NO_THROW(building({1})());
  EXPECT_THAT(building({}), throws_with<Failure>("no feature map"));
  EXPECT_THAT(building({2, 1}), throws_with<Failure>("order of their strides"));
  EXPECT_THAT(building({2}), throws_with<Failure>("stride 2", "64 high"));
}

TEST(ModelKeys, ABackboneOfAnotherFamilyIsRefusedAsSuch) {
  EXPECT_THAT(
      [] { task_recipe("{task: detect, model.backbone: yolov4}", {"model.backbone=resnet18"}); },
      throws_with<BadInput>("is for the family darknet", "resnet18 goes with ppyolo"));
}

// In a process of its own, since no backbone can be taken out of the registry.
TEST(ModelKeysDeathTest, ARegisteredBackbonesKeyMayNotBeTheTasks) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto clash = [] {
    nn::register_backbone({.names = {"wide"},
                           .keys = {config::integer("model.width", "16", "Its channels.")},
                           .make = [](const config::Recipe&) { return nullptr; }});
    const auto width = [](const std::string& task) {
      return task_recipe("model.backbone: wide", {"task=" + task}).integer("model.width");
    };
    std::cerr << width("classify") << ' ';
    try {
      width("detect");
    } catch (const Failure& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(clash(), ::testing::ExitedWithCode(0), "16 the backbone wide has a key model.width");
}

TEST_F(AnyBackbone, TakesItsTasksDefaults) {
  const auto value = [](const std::string& task, const char* key) {
    return task_recipe("model.backbone: mobilenet_v3_large", {"task=" + task}).text(key);
  };
  EXPECT_EQ(value("classify", "model.last_stride"), "2");
  EXPECT_EQ(value("reid", "model.last_stride"), "1");
  EXPECT_EQ(value("classify", "model.squeeze_excite"), "true");
  EXPECT_EQ(value("text", "model.squeeze_excite"), "false");
  EXPECT_EQ(value("text", "model.last_conv"), "true");
  EXPECT_EQ(value("detect", "model.last_conv"), "false");
}

// Lockstep 0.1.0 stored each task's keys for all its backbones, and no family.
TEST(ModelKeys, AStoredRecipeEqualsTheOneThatItWasMadeFrom) {
  for (const auto& [made_from, stored] : std::vector<std::pair<std::string, Assignments>>{
           {"{task: text, model.backbone: resnet18_vd}",
            {"model.width=64", "model.scale=0.5", "model.squeeze_excite=false",
             "model.deformable=false"}},
           {"{task: text, model.backbone: mobilenet_v3_large}",
            {"model.width=64", "model.deformable=false"}},
           {"{task: detect, model.backbone: mobilenet_v3_large, model.family: ppyolo}",
            {"model.family=null", "model.width=1", "model.deformable=[]"}}}) {
    EXPECT_THAT(differences(task_recipe(made_from, stored), task_recipe(made_from)), ElementsAre());
  }
}

TEST(ModelKeys, TheFamilyAndTheBackboneImplyEachOther) {
  const auto chosen = [](const Assignments& assignments) {
    const config::Recipe recipe = task_recipe("task: detect", assignments);
    return recipe.text("model.family") + ' ' + recipe.text("model.backbone");
  };
  EXPECT_EQ(chosen({}), chosen({"model.family=darknet"}));
  EXPECT_EQ(chosen({"model.backbone=yolov4"}), "darknet yolov4");
  EXPECT_EQ(chosen({"model.backbone=resnet18"}), "ppyolo resnet18");
  EXPECT_EQ(chosen({"model.family=ppyolo"}), "ppyolo resnet50_vd");
  EXPECT_THAT([&] { chosen({"model.family=darknet", "model.backbone=resnet18"}); },
              throws_with<BadInput>("not take the backbone resnet18", "family ppyolo"));
  EXPECT_THAT([&] { chosen({"model.family=detr"}); }, throws_with<BadInput>("darknet, ppyolo"));
}

class LoadablePair {
 public:
  explicit LoadablePair(config::Recipe recipe)
      : recipe_(std::move(recipe)), task_(make_task(recipe_, {.classes = 3})) {
    prediction_graph(*task_, variables_, comm::Lanes(1, 1));
    state_ = std::make_unique<graph::State>(*device_, variables_, 1);
  }

  NamedTensors tensors() const {
    return renamed(state_->read(), [](const std::string& path) { return path.substr(6); });
  }
  NamedTensors trained() const {
    NamedTensors file = tensors();
    for (auto& [name, tensor] : file) {
      Random random(2, 0, 0, name);
      for (float& value : tensor.as<float>()) value = static_cast<float>(random.normal());
    }
    return file;
  }
  std::string load(const NamedTensors& file, bool whole = false) const {
    return load_weights(task_->map_weights(file), *state_, whole);
  }

 private:
  config::Recipe recipe_;
  std::unique_ptr<Task> task_;
  std::unique_ptr<device::Device> device_ = device::open_cpu({});
  graph::Variables variables_;
  std::unique_ptr<graph::State> state_;
};

TEST_F(AnyBackbone, LoadsItsPublishedNamesUnderEveryTask) {
  struct Case {
    std::string backbone;
    Assignments settings;
    /// A tensor that the file names otherwise than we do.
    std::string ours;
    std::string theirs;
  };
  for (const auto& [backbone, settings, ours, theirs] : std::vector<Case>{
           {"resnet18", {"model.ibn=true"}, "bn1.running_var", "backbone.bn1._variance"},
           {"resnet18_vd", {}, "res3.res3b.branch2a.conv.weight", "layer2.1.conv1.weight"},
           {"resnet18_vd", {}, "conv1.conv1_1.norm.running_mean", "bnv1_1_mean"},
           {"mobilenet_v3_small",
            {"model.squeeze_excite=true", "model.last_conv=true"},
            "conv3.expand_conv.conv.weight",
            "stages.0.1.conv0.conv.weight"}}) {
    const NamedTensors expected = LoadablePair(thin_pair("classify", backbone, settings)).trained();
    NamedTensors file = expected;
    file[theirs] = file.extract(ours).mapped();
    for (const std::string& task : task_names()) {
      SCOPED_TRACE(fmt::format("{} {}", task, theirs));
      const LoadablePair model(thin_pair(task, backbone, settings));
      model.load(file);
      const NamedTensors loaded = model.tensors();
      for (const auto& [name, tensor] : expected) {
        if (name.starts_with("fc.")) continue;
        EXPECT_EQ(loaded.at(task == "classify" ? name : "backbone." + name), tensor) << name;
      }
    }
  }
}

TEST_F(AnyBackbone, TakesTheOsNetOfItsAuthorsWithoutTheirClassifier) {
  const NamedTensors expected = LoadablePair(thin_pair("classify", "osnet_x0_25")).trained();
  NamedTensors file = expected;
  file["classifier.weight"] = file.extract("fc.weight").mapped();
  file["classifier.bias"] = file.extract("fc.bias").mapped();
  file["fc.0.weight"] = Tensor::zeros(DType::f32, {512, 128});
  EXPECT_THAT(LoadablePair(thin_pair("classify", "osnet_x0_25")).load(file),
              HasSubstr("The classifier is reset"));
  const LoadablePair ibn(thin_pair("reid", "osnet_x0_25", {"model.ibn=true"}));
  EXPECT_THAT(ibn.load(file), HasSubstr("a plain OSNet's weights"));
  EXPECT_EQ(ibn.tensors().at("backbone.conv1.bn.weight"), expected.at("conv1.bn.weight"));
}

TEST_F(AnyBackbone, GivesAGroupNormTheScalesOfABatchNorm) {
  const Assignments groups{"model.norm=group", "model.norm_groups=2"};
  const NamedTensors file = LoadablePair(thin_pair("classify", "resnet18")).trained();
  const LoadablePair model(thin_pair("reid", "resnet18", groups));
  EXPECT_THAT(model.load(file), HasSubstr("Each group norm starts"));
  EXPECT_EQ(model.tensors().at("backbone.bn1.bias"), file.at("bn1.bias"));
  EXPECT_THAT([] { LoadablePair(thin_pair("reid", "resnet18", {"model.norm=group"})); },
              throws_with<BadInput>("4 channels of backbone.bn1.weight do not make 32 groups"));
}

TEST_F(AnyBackbone, MayBeRicherThanAFileButNotUnderItsHeads) {
  const Assignments ibn{"model.ibn=true"};
  const NamedTensors plain = LoadablePair(thin_pair("classify", "resnet18")).trained();
  for (const std::string task : {"detect", "text"}) {
    const LoadablePair model(thin_pair(task, "resnet18", ibn));
    EXPECT_THAT(model.load(plain), HasSubstr("not IBN-Net's"));
    EXPECT_THAT([&] { model.load(LoadablePair(thin_pair(task, "resnet18")).trained()); },
                throws_with<BadInput>("model.ibn=false"));
  }
  const LoadablePair classifier(thin_pair("classify", "resnet18", ibn));
  EXPECT_THAT(classifier.load(plain), HasSubstr("The classifier is reset"));
  EXPECT_THAT([&] { classifier.load(plain, /*whole=*/true); }, throws_with<BadInput>("no fc."));
}

}  // namespace
}  // namespace lockstep::tasks
