#include "tasks/reid/teachers.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/token_ops.hpp"
#include "lockstep/nn/teacher.hpp"
#include "lockstep/tasks/distillation.hpp"

#include "tasks/reid/ops/heads.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Value;

/// The logits without any margin, over the temperature.
Value softened(graph::Graph& graph, const config::Recipe& recipe, const Embeddings::Head& head,
               double temperature) {
  const Value products = recipe.text("model.classifier") == "linear"
                             ? linear(graph, head.features, head.classifier)
                             : class_cosines(graph, head.features, head.classifier);
  return scale(graph, products,
               static_cast<float>(recipe.number("model.classifier_scale") / temperature));
}

/// KL(p, q) + KL(q, p) of the two softmaxes, as a mean over samples and classes. That is the mean
/// of (p - q) (ln p - ln q), in which logits can stand for the logarithms, since p - q sums to 0.
Value both_divergences(graph::Graph& graph, Value a, Value b) {
  const auto minus = [&](Value x, Value y) { return add(graph, x, scale(graph, y, -1)); };
  const Value p = softmax(graph, a);
  const Value gaps = minus(p, softmax(graph, b));
  return mean(graph, multiply(graph, gaps, minus(a, b)));
}

void require_one_head(const config::Recipe& recipe) {
  if (recipe.text("model.architecture") == "baseline") return;
  throw BadInput("{}: distillation compares one head with another, so neither model can be MGN.",
                 recipe.origin("model.architecture"));
}

}  // namespace

std::vector<config::Key> Teachers::keys() {
  using config::kOptional;
  std::vector<config::Key> keys = distillation_keys();
  keys.insert(
      keys.end(),
      {config::text("distill.recipe", kOptional,
                    "The teacher's recipe or config, from which `distill.settings` is filled in."),
       config::texts(kTeacherSettingsKey, kOptional,
                     "The teacher's `model` keys and its mean and deviation, each as KEY=VALUE."),
       config::number("distill.momentum", kOptional,
                      "Adds a teacher that is a running mean of the model, with this momentum.")
           .between(0, 1),
       config::number("distill.temperature", "16", "Divides the logits that are compared.")
           .between(0.01, 1000)});
  return keys;
}

std::vector<config::Dependence> Teachers::dependences(const config::Conditions& when) {
  return {{{"distill."}, when.positive({"distill.weight"})}};
}

Teachers::Teachers(const config::Recipe& recipe, const Problem& problem)
    : recipe_(&recipe), problem_(problem) {
  const bool from_file = recipe.has("distill.teacher");
  if (from_file != recipe.has(kTeacherSettingsKey) ||
      (!from_file && !recipe.has("distill.momentum"))) {
    throw BadInput(
        "{}: distill.weight needs a teacher. For a run, set both distill.teacher=RUN and "
        "distill.recipe=RUN/recipe.yaml. For a running mean of the model, set distill.momentum.",
        recipe.origin("distill.weight"));
  }
  require_one_head(recipe);
  if (!from_file) return;
  listed_ = std::make_unique<config::Recipe>(listed_teacher(recipe));
  require_one_head(*listed_);
}

Value Teachers::loss(graph::Graph& graph, const Network& pupil, Value images,
                     const Embeddings::Head& head) const {
  const double temperature = recipe_->number("distill.temperature");
  const Value own = softened(graph, *recipe_, head, temperature);
  // Otherwise freeze.except would change how a teacher normalises.
  graph.freeze(nullptr);
  std::vector<Value> terms;
  const auto learn = [&](const config::Recipe& recipe, const Network& network,
                         std::string_view module, Value input) {
    const Embeddings taught = network.build(nn::Scope(graph, std::string(module)), input);
    terms.push_back(
        both_divergences(graph, own, softened(graph, recipe, taught.heads.front(), temperature)));
  };
  if (recipe_->has("distill.momentum")) {
    nn::update_mean_teacher(graph, recipe_->number("distill.momentum"));
    learn(*recipe_, pupil, nn::kMeanTeacherModule, images);
  }
  if (listed_) {
    learn(*listed_, Network(*listed_, problem_.classes), nn::kTeacherModule,
          LabelledImages(*listed_, problem_).images(graph));
  }
  // The square of the temperature keeps the gradient's size whatever that is.
  const double each = recipe_->number("distill.weight") * temperature * temperature *
                      static_cast<double>(problem_.classes) / 2;
  return scale(graph, terms.size() == 1 ? terms[0] : add(graph, terms[0], terms[1]),
               static_cast<float>(each / static_cast<double>(terms.size())));
}

}  // namespace lockstep::tasks::reid
