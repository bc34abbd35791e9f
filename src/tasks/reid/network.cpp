#include "tasks/reid/network.hpp"

#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/nn/used_maps.hpp"

#include "tasks/reid/ops/heads.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Init;
using graph::Role;
using graph::Value;

/// Branch i cuts its map into i + 1 stripes.
constexpr std::array kBranches{"b1", "b2", "b3"};

/// Without non-local blocks, for which MGN has no place.
std::shared_ptr<const nn::StagedBackbone> mgn_backbone(const config::Recipe& recipe,
                                                       const std::string& last_stride) {
  const std::string& origin = recipe.origin("model.architecture");
  const std::shared_ptr<const nn::Backbone> backbone = nn::make_backbone(
      recipe, {{"model.non_local", {}, origin}, {"model.last_stride", {{last_stride}}, origin}});
  return std::dynamic_pointer_cast<const nn::StagedBackbone>(backbone);
}

/// As torch.chunk cuts. A map too low for that has stripes that overlap.
Range stripe(Index height, Index stripes, Index index) {
  const Index each = ceil_div(height, stripes);
  if (each * (stripes - 1) < height) return {index * each, std::min(height, (index + 1) * each)};
  return {index * height / stripes, ceil_div((index + 1) * height, stripes)};
}

/// A 1x1 convolution of vectors, so that its weight has fast-reid's shape.
Value reduce(const nn::Scope& scope, Value x, Index width) {
  graph::Graph& graph = scope.graph();
  const Value pixel = reshape(graph, x, {graph.batch(), 1, 1, scope.channels(x)});
  return reshape(graph, nn::conv(scope, pixel, {width}), {graph.batch(), width});
}

}  // namespace

Network::Network(const config::Recipe& recipe, Index classes)
    : recipe_(&recipe),
      classes_(classes),
      architecture_(recipe.text("model.architecture")),
      neck_(recipe, "model.neck_norm", nn::NormLayer::kUsualGroups),
      backbone_(nn::make_backbone(recipe)) {
  if (architecture_ == "baseline") return;
  if (dynamic_cast<const nn::StagedBackbone*>(backbone_.get()) == nullptr) {
    throw BadInput(
        "{}: {} forks a plain ResNet into branches, and cannot fork the backbone {}. Choose "
        "another model.backbone, or set model.architecture to baseline.",
        recipe.origin("model.architecture"), architecture_, recipe.text("model.backbone"));
  }
  if (recipe.text("model.pool") == "backbone") {
    throw BadInput("{}: MGN pools its own stripes, so model.pool cannot be backbone.",
                   recipe.origin("model.pool"));
  }
  staged_ = mgn_backbone(recipe, recipe.text("model.last_stride"));
  finer_ = mgn_backbone(recipe, "1");
  backbone_ = staged_;
  if (architecture_ == "mgn_2020" && recipe.integer("model.embedding") == 0) {
    throw BadInput("{}: mgn_2020 reduces each part's features; set model.embedding, usually to 256",
                   recipe.origin("model.architecture"));
  }
}

Embeddings Network::build(const nn::Scope& model, Value images) const {
  if (architecture_ != "baseline") return build_mgn(model, images);
  const nn::Scope below = model / "backbone";
  const Value pooled =
      recipe_->text("model.pool") == "backbone"
          ? backbone_->embed(below, images)
          : pool(model / "heads" / "pool_layer", nn::last_map(*backbone_, below, images));
  const Embeddings::Head only = head(model / "heads", pooled);
  return {{only}, {{"heads", only.metric}}};
}

Embeddings Network::build_mgn(const nn::Scope& model, Value images) const {
  graph::Graph& graph = model.graph();
  const auto run = [&](const nn::StagedBackbone& resnet, const std::string& branch, Value x) {
    for (Index stage = 0; stage < resnet.stages(); ++stage) {
      for (Index i = 0; i < resnet.blocks(stage); ++i) {
        if (in_trunk(stage, i) != branch.empty()) continue;
        x = resnet.block(model / mgn_block(branch, stage, i), x, stage, i);
      }
    }
    return x;
  };
  const Value stem = staged_->stem(model / "backbone" / 0, model / "backbone" / 1, images);
  const Value trunk = run(*staged_, "", stem);

  Embeddings result;
  std::vector<Embeddings::Head> stripe_heads;
  for (Index stripes = 1; const std::string branch : kBranches) {
    graph.variables().start_alike(branch + ".", "b1.");
    const Value map = run(stripes == 1 ? *staged_ : *finer_, branch, trunk);
    result.heads.push_back(mgn_head(model, branch, map));
    result.compared.push_back({branch, result.heads.back().metric});
    std::vector<Value> metrics;
    for (Index i = 0; stripes > 1 && i < stripes; ++i) {
      const Value rows = slice_rows(graph, map, stripe(graph.type(map).shape[1], stripes, i));
      stripe_heads.push_back(mgn_head(model, branch + std::to_string(i + 1), rows));
      metrics.push_back(stripe_heads.back().metric);
    }
    if (stripes++ > 1)
      result.compared.push_back({branch + "_stripes", concatenate(graph, metrics)});
  }
  result.heads.insert(result.heads.end(), stripe_heads.begin(), stripe_heads.end());
  return result;
}

bool Network::in_trunk(Index stage, Index index) const {
  const Index fork = staged_->stages() - 2;
  return stage < fork || (stage == fork && index == 0);
}

std::string Network::mgn_block(const std::string& branch, Index stage, Index index) const {
  // The trunk is a sequence that starts with the stem's four modules.
  const Index fork = staged_->stages() - 2;
  if (stage < fork) return fmt::format("backbone.{}.{}", 4 + stage, index);
  if (in_trunk(stage, index)) return fmt::format("backbone.{}", 4 + stage);
  return fmt::format("{}.{}.{}", branch, stage - fork, stage == fork ? index - 1 : index);
}

Value Network::pool(const nn::Scope& scope, Value map) const {
  constexpr float kPower = 3;
  graph::Graph& graph = scope.graph();
  const std::string& kind = recipe_->text("model.pool");
  if (kind == "average") return global_average_pool(graph, map);
  if (kind == "max") return global_max_pool(graph, map);
  if (kind == "average_max") {
    const Value average = global_average_pool(graph, map);
    return add(graph, average, global_max_pool(graph, map));
  }
  return gem_pool(graph, map,
                  kind == "gem" ? graph.constant(Tensor::from_floats({1}, std::array{kPower}))
                                : scope.variable("p", {1}, Role::weight, Init::constant(kPower)));
}

Index Network::neck_index() const {
  return architecture_ != "mgn_2020" && recipe_->integer("model.embedding") > 0 ? 1 : 0;
}

Embeddings::Head Network::head(const nn::Scope& scope, Value pooled) const {
  const nn::Scope bottleneck = scope / "bottleneck";
  Value x = pooled;
  if (neck_index() > 0) x = reduce(bottleneck / 0, x, recipe_->integer("model.embedding"));
  if (recipe_->flag("model.neck")) x = neck_(bottleneck / neck_index(), x, nn::Shift::zero);
  return {.features = x,
          .metric = recipe_->text("model.metric_features") == "before" ? pooled : x,
          .classifier = scope.variable("weight", {classes_, scope.channels(x)}, Role::weight,
                                       Init::normal(recipe_->number("model.classifier_std")))};
}

Embeddings::Head Network::mgn_head(const nn::Scope& model, const std::string& part,
                                   Value map) const {
  const nn::Scope own = model / (part + "_head");
  if (architecture_ == "mgn") return head(own, pool(own / "pool_layer", map));
  // In 2020 all eight parts had one pooling layer between them.
  const nn::Scope reduction = model / (part + "_pool");
  const Value reduced =
      reduce(reduction / 1, pool(model / "b1_pool" / 0, map), recipe_->integer("model.embedding"));
  return head(own, relu(model.graph(), neck_(reduction / 2, reduced)));
}

std::vector<std::string> Network::places_of(const std::string& name) const {
  if (architecture_ == "baseline") return {"backbone." + name};
  const auto moved = [&](const std::string& from, const std::string& to) {
    return to + "." + name.substr(from.size());
  };
  if (name.starts_with("conv1.")) return {moved("conv1.", "backbone.0")};
  if (name.starts_with("bn1.")) return {moved("bn1.", "backbone.1")};
  std::vector<std::string> places;
  for (Index stage = 0; stage < staged_->stages(); ++stage) {
    for (Index i = 0; i < staged_->blocks(stage); ++i) {
      const std::string block = fmt::format("layer{}.{}.", stage + 1, i);
      if (!name.starts_with(block)) continue;
      if (in_trunk(stage, i)) return {moved(block, mgn_block("", stage, i))};
      for (const std::string branch : kBranches) {
        places.push_back(moved(block, mgn_block(branch, stage, i)));
      }
    }
  }
  return places.empty() ? std::vector{name} : places;
}

}  // namespace lockstep::tasks::reid
