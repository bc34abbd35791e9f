#include <algorithm>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"
#include "lockstep/graph/plan.hpp"

#include "support/darknet_cfg.hpp"
#include "tasks/detect/darknet/model.hpp"
#include "tools/prune/removal.hpp"

namespace lockstep::tools {
namespace {

using darknet::Kind;
using darknet::Network;

constexpr Index kSide = 32;

std::string conv(Index filters, const std::string& more = "activation=leaky") {
  return fmt::format("[convolutional]\nbatch_normalize=1\nfilters={}\n{}\n", filters, more);
}

/// Every way that a channel can travel. Its dense convolutions but the first are 1x1.
Network tangle() {
  const std::string block =
      conv(12, "activation=mish") + conv(12, "groups=12\nsize=3\npad=1\nactivation=leaky") +
      conv(8, "activation=linear") + "[dropout]\nprobability=0.1\n[shortcut]\nfrom=-5\n";
  const std::string head =
      "[convolutional]\nfilters=7\nactivation=linear\n[yolo]\nclasses=2\nnum=1\nmask=0\nanchors=9,"
      "9\n";
  return darknet::parse_cfg(
      "[net]\n" + conv(10, "size=3\npad=1\nstride=2\nactivation=leaky") + conv(8) + block + block +
          conv(16) + "[route]\nlayers=-1\ngroups=2\ngroup_id=1\n" + conv(9) +
          "[maxpool]\nsize=2\nstride=2\n" + conv(11) + head + "[route]\nlayers=-3\n" + conv(6) +
          "[upsample]\nstride=2\n[route]\nlayers=-1,11,0\n" + conv(13, "activation=swish") + head,
      "tangle");
}

/// A network's evaluation on one fixed image.
class Runner {
 public:
  explicit Runner(const Network& network) {
    graph::Graph graph(variables_, {1, 1}, graph::Phase::evaluation);
    const graph::Value image = graph.input("image", {DType::f32, {1, kSide, kSide, 3}});
    for (const auto& level : darknet::build_heads(nn::Scope(graph), image, network, {})) {
      graph.output(std::to_string(heads_++), level.logits);
    }
    state_ = std::make_unique<graph::State>(*device_, variables_, 0);
    plan_ = std::make_unique<graph::Plan>(graph, *state_, arena_, nullptr);
  }

  /// With every norm's numbers drawn from 0.5 to 1.5.
  NamedTensors drawn_tensors() const {
    NamedTensors tensors;
    for (auto& [path, tensor] : state_->read()) {
      Random random(0, 0, 0, path);
      for (float& value : tensor.as<float>()) {
        value = static_cast<float>(tensor.shape.size() == 1 ? random.uniform(0.5, 1.5)
                                                            : random.uniform(-0.3, 0.3));
      }
      tensors[path.substr(path.find('/') + 1)] = tensor;
    }
    return tensors;
  }

  std::vector<float> outputs(const NamedTensors& tensors) {
    EXPECT_EQ(tensors.size(), state_->shapes().size());
    for (const auto& [name, tensor] : tensors) state_->write({{"model/" + name, tensor}});
    Tensor image = Tensor::zeros(DType::f32, {1, kSide, kSide, 3});
    Random random(0, 0, 0, "image");
    for (float& value : image.as<float>()) value = static_cast<float>(random.uniform());
    plan_->set("image", image);
    plan_->run();
    std::vector<float> all;
    for (int head = 0; head < heads_; ++head) {
      std::ranges::copy(plan_->get(std::to_string(head)).to_floats(), std::back_inserter(all));
    }
    return all;
  }

 private:
  std::unique_ptr<device::Device> device_ = device::open_cpu({});
  graph::Variables variables_;
  graph::Arena arena_{*device_};
  std::unique_ptr<graph::State> state_;
  std::unique_ptr<graph::Plan> plan_;
  int heads_ = 0;
};

Detector drawn(const Network& network) {
  return {network, Runner(network).drawn_tensors()};
}

std::span<float> scales(Detector& model, Index layer) {
  return model.tensors.at(darknet::names_of(layer).scale).as<float>();
}

Index width_of(const Network& network) {
  Index filters = 0;
  for (const darknet::Layer& layer : network.layers) filters += layer.filters;
  return filters;
}

void expect_same_outputs(const Detector& a, const Detector& b) {
  EXPECT_THAT(
      Runner(a.network).outputs(a.tensors),
      ::testing::Pointwise(::testing::FloatNear(2e-5F), Runner(b.network).outputs(b.tensors)));
}

TEST(Prune, RemovingChannelsWithoutScaleChangesNoOutput) {
  for (const auto method : {PruneMethod::normal, PruneMethod::shortcut, PruneMethod::slim}) {
    Detector model = drawn(tangle());
    const Ranking ranking(model, method);
    const Cut cut = ranking.cut(0.6, 0.01, 1);
    for (std::size_t group = 0; group < cut.groups.size(); ++group) {
      if (!cut.groups[group]) continue;
      for (const Channel gate : ranking.groups().all[group].gates) {
        scales(model, gate.layer)[gate.index] = 0;
      }
    }
    const Detector pruned = remove_channels(model, ranking.groups(), cut);
    EXPECT_LT(width_of(pruned.network), width_of(model.network) - 25);
    EXPECT_EQ(pruned.network.layers[1].filters < 8, method != PruneMethod::normal);
    EXPECT_EQ(pruned.network.layers[12].filters, 16) << "a grouped route reads it";
    expect_same_outputs(pruned, model);
  }
}

TEST(Prune, RemovingABlockWithoutScaleChangesNoOutput) {
  for (const Index gate : {4, 9}) {
    Detector model = drawn(tangle());
    std::ranges::fill(scales(model, gate), 0);
    const Ranking ranking(model, PruneMethod::layer);
    ASSERT_EQ(ranking.size(), 2);
    const Detector pruned = remove_channels(model, ranking.groups(), ranking.cut(0.5, 0.01, 1));
    EXPECT_EQ(pruned.network.size(), model.network.size() - 5);
    expect_same_outputs(pruned, model);
  }
}

TEST(Prune, RatioZeroChangesNothing) {
  const Detector model = drawn(tangle());
  for (const auto method : {PruneMethod::regular, PruneMethod::slim, PruneMethod::layer}) {
    const Ranking ranking(model, method);
    const Detector same = remove_channels(model, ranking.groups(), ranking.cut(0, 0.01, 8));
    EXPECT_EQ(same.network.layers, model.network.layers);
    EXPECT_EQ(same.tensors, model.tensors);
  }
}

TEST(Prune, AChainIsRankedByItsFirstLayerOrByAll) {
  Detector model = drawn(tangle());
  scales(model, 1)[5] = 0;
  EXPECT_EQ(Ranking(model, PruneMethod::shortcut).scales().front(), 0);
  EXPECT_GT(Ranking(model, PruneMethod::slim).scales().front(), 0);
  scales(model, 4)[5] = scales(model, 9)[5] = 0;
  EXPECT_EQ(Ranking(model, PruneMethod::slim).scales().front(), 0);
}

TEST(Prune, NoLayerIsEmptiedAndCountsAreRounded) {
  for (const std::string& name : darknet::built_in_names()) {
    Detector model{darknet::built_in(name)};
    for (Index layer = 0; layer < model.network.size(); ++layer) {
      Tensor& scale = model.tensors[darknet::names_of(layer).scale];
      scale = Tensor::zeros(DType::f32, {model.network.layers[layer].filters});
      Random random(0, layer, 0, name);
      const double size = random.uniform();
      for (float& value : scale.as<float>()) value = static_cast<float>(size * random.normal());
    }
    const auto expect_widths = [&](PruneMethod method, double ratio, Index multiple, auto allowed) {
      const Ranking ranking(model, method);
      const Cut cut = ranking.cut(ratio, 0.01, multiple);
      EXPECT_GT(cut.size(), 0) << name;
      for (Index layer = 0; layer < model.network.size(); ++layer) {
        if (model.network.layers[layer].kind != Kind::convolutional) continue;
        const std::vector<Index>& own = ranking.groups().of(layer);
        const Index kept = std::ranges::count_if(own, [&](Index s) { return !cut.groups[s]; });
        EXPECT_TRUE(kept == std::ssize(own) || (kept > 0 && allowed(kept, std::ssize(own))))
            << name << " layer " << layer << " keeps " << kept;
      }
    };
    // A depthwise layer may carry what two others keep.
    expect_widths(PruneMethod::slim, 1, 1, [](Index kept, Index of) {
      return kept >= of / 100 && kept <= std::max<Index>(2, of / 100);
    });
    expect_widths(PruneMethod::shortcut, 0.7, 8, [](Index kept, Index) { return kept % 8 == 0; });
    expect_widths(PruneMethod::regular, 0.7, 1,
                  [](Index kept, Index) { return kept == 8 || kept % 32 == 0; });
  }
  EXPECT_EQ(residual_blocks(darknet::built_in("yolov4")).size(), 23);
}

}  // namespace
}  // namespace lockstep::tools
