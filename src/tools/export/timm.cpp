// What timm needs besides its names for the tensors.

#include <cmath>

#include <nlohmann/json.hpp>

#include "lockstep/tasks/task.hpp"

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

using Json = nlohmann::json;
using Sides = std::vector<Index>;

bool is_dinov2(const config::Recipe& recipe) {
  return recipe.text("model.backbone").starts_with("dinov2");
}

Index patch_of(const Model& model) {
  return model.tensors.at("patch_embed.proj.weight").shape.at(2);
}

Sides evaluated_size(const config::Recipe& recipe) {
  return recipe.integers(recipe.has("image.test_size") ? "image.test_size" : "image.size");
}

Sides stored_grid(const Model& model) {
  if (model.recipe->has("model.position_grid"))
    return model.recipe->integers("model.position_grid");
  // The class token's position is too little to add a row.
  const auto side = static_cast<Index>(std::sqrt(model.tensors.at("pos_embed").shape.at(1)));
  return {side, side};
}

Index blocks_below(const NamedTensors& tensors, const std::string& prefix, const char* last) {
  Index count = 0;
  while (tensors.contains(fmt::format("{}blocks.{}.{}", prefix, count, last))) ++count;
  return count;
}

Json vit_arguments(const Model& model) {
  const config::Recipe& recipe = *model.recipe;
  const Index width = model.tensors.at("cls_token").shape.back();
  const Index patch = patch_of(model);
  const Sides grid = stored_grid(model);
  const Index registers = recipe.integer("model.registers");
  return {{"embed_dim", width},
          {"depth", blocks_below(model.tensors, "", "norm1.weight")},
          {"num_heads", recipe.has("model.heads") ? recipe.integer("model.heads")
                                                  : std::max<Index>(1, width / 64)},
          {"mlp_ratio", recipe.number("model.mlp_ratio")},
          {"qkv_bias", recipe.flag("model.qkv_bias")},
          {"patch_size", patch},
          {"img_size", Sides{grid[0] * patch, grid[1] * patch}},
          {"dynamic_img_size", true},
          {"reg_tokens", registers},
          {"no_embed_class", registers > 0}};
}

Json convnext_arguments(const Model& model) {
  Sides widths;
  Sides depths;
  for (Index stage = 0; stage < 4; ++stage) {
    widths.push_back(model.tensors.at("stem.0.bias").shape.at(0) << stage);
    depths.push_back(blocks_below(model.tensors, fmt::format("stages.{}.", stage), "gamma"));
  }
  return {{"dims", widths}, {"depths", depths}};
}

std::string architecture_of(const config::Recipe& recipe) {
  const std::string& backbone = recipe.text("model.backbone");
  if (backbone.starts_with("vit_")) return backbone + "_patch16_224";
  if (!is_dinov2(recipe)) return backbone;
  return fmt::format("vit{}_patch14{}_dinov2", backbone.substr(backbone.find('_')),
                     recipe.integer("model.registers") > 0 ? "_reg4" : "");
}

}  // namespace

std::optional<config::Recipe> fit_positions_to_timm(Model& model, run::Log& log) {
  const config::Recipe& recipe = *model.recipe;
  if (!recipe.has("model.registers")) return std::nullopt;
  if (const double epsilon = recipe.number("model.norm_epsilon"); epsilon != 1e-6) {
    log.warn("timm's layer norms add 1e-6. For equal outputs, set their eps to {}.", epsilon);
  }
  if (recipe.has("model.score_scale")) {
    log.warn("timm has no model.score_scale, so it will compute something else.");
  }
  const Index patch = patch_of(model);
  if (recipe.has("model.patch_stride") && recipe.integer("model.patch_stride") != patch) {
    log.warn("timm's patches do not overlap, so it will compute something else.");
    return std::nullopt;
  }
  const bool antialiased = recipe.has("model.position_resize")
                               ? recipe.text("model.position_resize") == "antialiased"
                               : !is_dinov2(recipe) || recipe.integer("model.registers") > 0;
  const Sides size = evaluated_size(recipe);
  const Sides grid{size[0] / patch, size[1] / patch};
  if (size != Sides{grid[0] * patch, grid[1] * patch}) {
    log.warn("timm takes only whole patches. Give it the top left {}x{} pixels of each input.",
             grid[0] * patch, grid[1] * patch);
  }
  const Sides stored = stored_grid(model);
  if (antialiased || grid == stored) return std::nullopt;
  if (stored[0] != stored[1] || stored[0] * stored[1] == grid[0] * grid[1]) {
    log.warn("timm resizes positions with another filter, so it will compute something else.");
    return std::nullopt;
  }
  config::Recipe fitted = recipe;
  fitted.set(config::parse_override(fmt::format("model.position_grid=[{},{}]", grid[0], grid[1])));
  model.tensors = tasks::make_task(fitted, {std::ssize(model.classes.names)})
                      ->map_weights(std::move(model.tensors))
                      .tensors;
  log.info("The positions are stored as resized to {}x{}, since timm has another filter.", grid[0],
           grid[1]);
  return fitted;
}

std::string timm_config(const Model& model) {
  const config::Recipe& recipe = *model.recipe;
  const bool vit = recipe.has("model.registers");
  const Sides size = evaluated_size(recipe);
  const bool crops = recipe.has("image.crop_fraction");
  double fraction = crops ? recipe.number("image.crop_fraction") : 1;
  if (recipe.has("image.test_crop_from")) {
    fraction = static_cast<double>(size[0]) /
               static_cast<double>(recipe.integers("image.test_crop_from")[0]);
  }
  const Json input{{"input_size", Sides{3, size[0], size[1]}},
                   {"interpolation", recipe.text("image.interpolation")},
                   {"crop_pct", fraction},
                   {"crop_mode", crops ? "center" : "squash"},
                   {"mean", recipe.numbers("image.mean")},
                   {"std", recipe.numbers("image.std")},
                   {"first_conv", vit ? "patch_embed.proj" : "stem.0"},
                   {"classifier", vit ? "head" : "head.fc"}};
  Json arguments = vit ? vit_arguments(model) : convnext_arguments(model);
  arguments["num_classes"] = model.classes.names.size();
  const Json config{{"architecture", architecture_of(recipe)},
                    {"num_classes", model.classes.names.size()},
                    {"label_names", model.classes.names},
                    {"model_args", arguments},
                    {"pretrained_cfg", input}};
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace lockstep::tools::exporting
