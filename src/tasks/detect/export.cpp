#include "tasks/detect/evaluation.hpp"
#include "tasks/exporters.hpp"

namespace lockstep::tasks::detect {
namespace {

using namespace std::string_literals;

Exporter::Settings framing(const config::Recipe& recipe) {
  const bool letterbox = recipe.flag("image.letterbox");
  Exporter::Settings settings{{"resize", letterbox ? "letterbox"s : "stretch"s},
                              {"size", recipe.integers("image.size")},
                              {"library", "opencv"s},
                              {"filter", recipe.text("image.interpolation")}};
  if (letterbox) settings["fill"] = Index{kLetterboxGrey};
  return settings;
}

/// The recipe's keys, as far as they matter to its kind of NMS.
Exporter::Settings suppression(const config::Recipe& recipe) {
  const std::string& kind = recipe.text("nms.kind");
  Exporter::Settings settings{{"nms", kind}};
  std::vector numbers{"min_score"s};
  if (kind != "none") numbers.emplace_back(kind == "matrix" ? "post_score" : "iou");
  if (kind == "diou") numbers.emplace_back("beta");
  if (kind == "matrix" && recipe.has("nms.sigma")) numbers.emplace_back("sigma");
  for (const std::string& key : numbers) settings[key] = recipe.number("nms." + key);
  settings["top"] = recipe.integer("nms.top");
  settings["keep"] = recipe.has("nms.keep") ? recipe.integer("nms.keep") : kMostBoxes;
  for (const std::string& key : {"add_pixel"s, "clip"s}) settings[key] = recipe.flag("nms." + key);
  return settings;
}

}  // namespace

Exporter exporter(const config::Recipe& recipe) {
  return {.preprocess = framing(recipe), .postprocess = suppression(recipe)};
}

}  // namespace lockstep::tasks::detect
