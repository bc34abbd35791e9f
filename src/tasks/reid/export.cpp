#include "lockstep/config/recipe.hpp"

#include "tasks/exporters.hpp"

namespace lockstep::tasks::reid {

std::shared_ptr<const Exporter> exporter(const config::Recipe& recipe,
                                         const LabelledImages& images) {
  Exporter::Settings after{{"flip", recipe.flag("eval.flip")},
                           {"distance", recipe.text("eval.distance")},
                           {"normalize", recipe.text("eval.distance") == "cosine"}};
  if (recipe.flag("eval.aqe.enabled")) {
    after.insert({{"aqe.k", recipe.integer("eval.aqe.k")},
                  {"aqe.alpha", recipe.number("eval.aqe.alpha")},
                  {"aqe.rounds", recipe.integer("eval.aqe.rounds")}});
  }
  if (recipe.flag("eval.rerank.enabled")) {
    after.insert({{"rerank.k1", recipe.integer("eval.rerank.k1")},
                  {"rerank.k2", recipe.integer("eval.rerank.k2")},
                  {"rerank.lambda", recipe.number("eval.rerank.lambda")}});
  }
  return std::make_shared<Exporter>(Exporter{.preprocess = preprocessing(images),
                                             .postprocess = after,
                                             .names_classes = false,
                                             .peer = "fast-reid"});
}

}  // namespace lockstep::tasks::reid
