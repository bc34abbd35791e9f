#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/tasks/pretrained.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "support/task_recipe.hpp"
#include "support/throws.hpp"

namespace lockstep::tasks {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using testing::throws_with;
using Settings = std::vector<std::string>;

Settings mgn(const std::string& form = "mgn") {
  return {"model.architecture=" + form, "model.embedding=8", "model.pool=gem_trained"};
}

config::Recipe thin_recipe(const Settings& settings) {
  return testing::task_recipe("{task: reid, batch: 8, model.width: 4, model.blocks: [1, 1, 2, 1]}",
                              settings);
}

class Thin {
 public:
  explicit Thin(const Settings& settings = {}, Index classes = 5)
      : recipe_(thin_recipe(settings)), task_(make_task(recipe_, {.classes = classes})) {
    prediction_graph(*task_, variables_);
    state_ = std::make_unique<graph::State>(*device_, variables_, 1);
  }

  NamedTensors tensors() const {
    return renamed(state_->read(), [](const std::string& path) { return path.substr(6); });
  }
  /// The same names and shapes, with other values.
  NamedTensors trained() const {
    NamedTensors file = tensors();
    for (auto& [name, tensor] : file) {
      Random random(2, 0, 0, name);
      for (float& value : tensor.as<float>()) value = static_cast<float>(random.normal());
    }
    return file;
  }
  /// As an ImageNet file has them.
  NamedTensors backbone() const {
    NamedTensors file = renamed(trained(), [](const std::string& name) {
      return name.starts_with("backbone.") ? name.substr(9) : "";
    });
    file["fc.weight"] = Tensor::zeros(DType::f32, {1000, 128});
    return file;
  }
  std::string load(const NamedTensors& file) const {
    return load_weights(map_weights(file), *state_);
  }
  Pretrained map_weights(const NamedTensors& file) const { return task_->map_weights(file); }

 private:
  config::Recipe recipe_;
  std::unique_ptr<Task> task_;
  std::unique_ptr<device::Device> device_ = device::open_cpu({});
  graph::Variables variables_;
  std::unique_ptr<graph::State> state_;
};

NamedTensors replacing(const NamedTensors& file, const std::string& from, const std::string& to) {
  return renamed(file, [&](std::string name) {
    const std::size_t at = name.find(from);
    return at == std::string::npos ? name : name.replace(at, from.size(), to);
  });
}

TEST(ReidWeights, OldHeadNamesLoadAloneOrBesideTheNew) {
  const NamedTensors current = Thin().trained();
  NamedTensors old = replacing(replacing(current, "bottleneck.0", "bnneck"), "heads.weight",
                               "heads.classifier.weight");
  old["pixel_mean"] = Tensor::from_floats({1, 3, 1, 1}, std::array{123.675F, 116.28F, 103.53F});
  NamedTensors both = old;
  both.insert(current.begin(), current.end());
  for (const NamedTensors& file : {current, old, both}) {
    const Thin model;
    EXPECT_EQ(model.load(file), fmt::format("loaded all {} tensors", current.size()));
    EXPECT_EQ(model.tensors(), current);
  }
  old["pixel_std"] = Tensor::from_floats({3}, std::array{51.0F, 51.0F, 51.0F});
  EXPECT_EQ(Thin().map_weights(old).structure.at("image.std"), "[0.2,0.2,0.2]");
}

TEST(ReidWeights, TheHeadsNamesTellWhichStemFastReidHad) {
  const auto stem_of = [](const NamedTensors& file, const Settings& settings = {}) {
    return Thin(settings).map_weights(file).structure["model.stem_pool"];
  };
  const auto from_pytorch = [](NamedTensors file) {
    file["backbone.bn1.num_batches_tracked"] = Tensor::zeros(DType::i64, {});
    return file;
  };
  const NamedTensors current = from_pytorch(Thin().trained());
  const NamedTensors between = replacing(current, "heads.weight", "heads.classifier.weight");
  EXPECT_EQ(stem_of(current), "ceil");
  EXPECT_EQ(stem_of(from_pytorch(Thin(mgn()).trained()), mgn()), "ceil");
  EXPECT_EQ(stem_of(replacing(between, "bottleneck.0", "bnneck")), "padded");
  EXPECT_EQ(stem_of(between), "");
  EXPECT_EQ(stem_of(from_pytorch(Thin().backbone())), "");
}

TEST(ReidWeights, MatricesAndPointwiseConvolutionsStandForEachOther) {
  const Thin model({"model.embedding=8"});
  const NamedTensors expected = model.trained();
  NamedTensors file = expected;
  file["heads.weight"].shape = {5, 8, 1, 1};
  file["heads.bottleneck.0.weight"].shape = {8, 128};
  model.load(file);
  EXPECT_EQ(model.tensors(), expected);
}

TEST(ReidWeights, MgnOf2020HasOnePowerUnderEightNames) {
  const Thin model(mgn("mgn_2020"));
  const NamedTensors expected = model.trained();
  NamedTensors file = replacing(replacing(expected, "bottleneck.0", "bnneck"), "_head.weight",
                                "_head.classifier.weight");
  for (const std::string part : {"b2", "b3", "b21", "b22", "b31", "b32", "b33"}) {
    file[part + "_pool.0.p"] = file.at("b1_pool.0.p");
  }
  model.load(file);
  EXPECT_EQ(model.tensors(), expected);
  EXPECT_THAT([&] { Thin(mgn()).load(file); },
              throws_with<BadInput>("model.architecture=mgn_2020"));
  file["b33_pool.0.p"].as<float>()[0] += 1;
  EXPECT_THAT([&] { model.load(file); }, throws_with<BadInput>("b33_pool.0.p"));
}

TEST(ReidWeights, OnlyAClassifierForAnotherClassCountIsReset) {
  const Thin model(mgn());
  const NamedTensors before = model.tensors();
  const NamedTensors file = Thin(mgn(), 9).trained();
  EXPECT_THAT(model.load(file), HasSubstr("reset: it was for 9 identities, and there are 5"));
  for (const auto& [name, tensor] : model.tensors()) {
    EXPECT_EQ(tensor, (name.ends_with("_head.weight") ? before : file).at(name)) << name;
  }
}

TEST(ReidWeights, MissingAndMisshapenTensorsAreErrors) {
  const Thin model({"model.non_local=true"});
  for (const std::string name :
       {"heads.weight", "heads.bottleneck.0.running_var", "backbone.NL_3.1.g.bias"}) {
    NamedTensors file = model.trained();
    file[name] = Tensor::zeros(DType::f32, {9, 7});
    EXPECT_THAT([&] { model.load(file); }, throws_with<BadInput>(name + " is [9, 7]"));
    file.erase(name);
    EXPECT_THAT([&] { model.load(file); }, throws_with<BadInput>("nothing for " + name));
  }
  NamedTensors backbone = Thin().backbone();
  backbone.erase("layer2.0.bn1.bias");
  EXPECT_THAT([&] { model.load(backbone); }, throws_with<BadInput>("backbone.layer2.0.bn1.bias"));
}

TEST(ReidWeights, OfAnotherNetworkNameTheSettingThatFits) {
  for (const std::string key : {"model.ibn", "model.squeeze_excite", "model.non_local"}) {
    const Thin with({key + "=true"});
    EXPECT_THAT([&] { Thin().load(with.trained()); }, throws_with<BadInput>(key + "=true"));
    EXPECT_THAT([&] { with.load(Thin().trained()); }, throws_with<BadInput>(key + "=false"));
  }
  EXPECT_THAT([] { Thin().load(Thin({"model.pool=gem_trained"}).trained()); },
              throws_with<BadInput>("model.pool=gem_trained"));
}

TEST(ReidWeights, MgnBranchesStartEqualWithOrWithoutAnImageNetFile) {
  Settings settings = mgn();
  settings.emplace_back("model.ibn=true");
  const Thin model(settings);
  const auto expect_equal_branches = [](const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      if (!name.starts_with("b2.") && !name.starts_with("b3.")) continue;
      EXPECT_EQ(tensor, tensors.at("b1" + name.substr(2))) << name;
    }
    EXPECT_NE(tensors.at("b1_head.weight"), tensors.at("b2_head.weight"));
  };
  expect_equal_branches(model.tensors());

  const NamedTensors file = Thin({"model.ibn=true"}).backbone();
  model.load(file);
  const NamedTensors loaded = model.tensors();
  expect_equal_branches(loaded);
  EXPECT_EQ(loaded.at("backbone.1.bias"), file.at("bn1.bias"));
  EXPECT_EQ(loaded.at("backbone.5.0.conv1.weight"), file.at("layer2.0.conv1.weight"));
  EXPECT_EQ(loaded.at("backbone.6.conv2.weight"), file.at("layer3.0.conv2.weight"));
  EXPECT_EQ(loaded.at("b3.0.0.bn1.IN.bias"), file.at("layer3.1.bn1.IN.bias"));
  EXPECT_EQ(loaded.at("b2.1.0.conv3.weight"), file.at("layer4.0.conv3.weight"));
}

TEST(ReidWeights, APlainResNetStartsARicherOneAndSaysSo) {
  const NamedTensors file = Thin().backbone();
  const Thin model({"model.ibn=true", "model.non_local=true", "model.squeeze_excite=true"});
  EXPECT_THAT(model.load(file), AllOf(HasSubstr("not IBN-Net's"), HasSubstr("no non-local blocks"),
                                      HasSubstr("no squeeze-excite gates")));
  const NamedTensors loaded = model.tensors();
  std::vector<float> scales = loaded.at("backbone.layer2.0.bn1.IN.weight").to_floats();
  for (const float scale : loaded.at("backbone.layer2.0.bn1.BN.weight").to_floats()) {
    scales.push_back(scale);
  }
  EXPECT_THAT(scales, ElementsAreArray(file.at("layer2.0.bn1.weight").to_floats()));
  EXPECT_THAT(loaded.at("backbone.NL_2.0.W.1.weight").to_floats(), ::testing::Each(0));
}

}  // namespace
}  // namespace lockstep::tasks
