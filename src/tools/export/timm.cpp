// What timm needs besides its names for the tensors.

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/position_table.hpp"

#include "tools/export/formats.hpp"

namespace lockstep::tools::exporting {
namespace {

using Json = nlohmann::json;
using Sides = std::vector<Index>;

/// What the layer norms of timm's ViTs add, whatever a config says.
constexpr double kTimmEpsilon = 1e-6;

bool is_vit(const config::Recipe& recipe) {
  return recipe.has("model.registers");
}

bool is_dinov2(const config::Recipe& recipe) {
  return recipe.text("model.backbone").starts_with("dinov2");
}

Index patch_of(const Model& model) {
  return model.tensors.at("patch_embed.proj.weight").shape.at(2);
}

Sides evaluated_size(const config::Recipe& recipe) {
  return recipe.integers(recipe.has("image.test_size") ? "image.test_size" : "image.size");
}

bool has_whole_patches(const Model& model) {
  return std::ranges::all_of(evaluated_size(*model.recipe),
                             [&](Index side) { return side % patch_of(model) == 0; });
}

bool has_timms_stride(const Model& model) {
  return !model.recipe->has("model.patch_stride") ||
         model.recipe->integer("model.patch_stride") == patch_of(model);
}

Index width_of(const Model& model) {
  return model.tensors.at("cls_token").shape.back();
}

Index heads_of(const Model& model) {
  return model.recipe->has("model.heads") ? model.recipe->integer("model.heads")
                                          : std::max<Index>(1, width_of(model) / 64);
}

double usual_score_scale(const Model& model) {
  return std::sqrt(static_cast<double>(heads_of(model)) / static_cast<double>(width_of(model)));
}

/// timm's `crop_pct`, which is one for both sides. None if no value gives the recipe's sizes.
std::optional<double> crop_share(const config::Recipe& recipe) {
  if (recipe.has("image.crop_fraction")) return recipe.number("image.crop_fraction");
  if (!recipe.has("image.test_crop_from")) return 1;
  const Sides size = evaluated_size(recipe);
  const Sides from = recipe.integers("image.test_crop_from");
  // timm divides each side by the share, and rounds down.
  const auto share = [&](std::size_t side, double more) {
    return static_cast<double>(size[side]) / (static_cast<double>(from[side]) + more);
  };
  const double least = std::max(share(0, 1), share(1, 1));
  const double most = std::min(share(0, 0), share(1, 0));
  return least < most ? std::optional((least + most) / 2) : std::nullopt;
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
  const Index patch = patch_of(model);
  const Sides grid = stored_grid(model);
  const Index registers = recipe.integer("model.registers");
  // Only at a fixed size does timm leave out the pixels past the last whole patch, as we do.
  const bool any_size = has_whole_patches(model);
  return {{"embed_dim", width_of(model)},
          {"depth", blocks_below(model.tensors, "", "norm1.weight")},
          {"num_heads", heads_of(model)},
          {"mlp_ratio", recipe.number("model.mlp_ratio")},
          {"qkv_bias", recipe.flag("model.qkv_bias")},
          {"patch_size", patch},
          {"img_size", any_size ? Sides{grid[0] * patch, grid[1] * patch} : evaluated_size(recipe)},
          {"dynamic_img_size", any_size},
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

void multiply(std::span<float> values, double factor) {
  for (float& value : values) value = static_cast<float>(value * factor);
}

void fit_positions(Model& model, config::Recipe& fitted, bool for_config, run::Log& log) {
  const config::Recipe& recipe = *model.recipe;
  std::string filter =
      is_dinov2(recipe) && recipe.integer("model.registers") == 0 ? "bicubic" : "antialiased";
  if (recipe.has("model.position_resize")) filter = recipe.text("model.position_resize");
  const Sides size = evaluated_size(recipe);
  const Sides grid{size[0] / patch_of(model), size[1] / patch_of(model)};
  const bool timm_resizes = filter == "antialiased" && (!for_config || has_whole_patches(model));
  if (timm_resizes || grid == stored_grid(model)) return;
  Tensor& table = model.tensors.at("pos_embed");
  table = nn::resized_positions(table, stored_grid(model), grid, filter);
  fitted.set(config::parse_override(fmt::format("model.position_grid=[{},{}]", grid[0], grid[1])));
  log.info("The positions are stored as resized to {}x{}, since timm would not resize them so.",
           grid[0], grid[1]);
}

/// A layer norm of c x with c² times the epsilon equals that of x, and only layer norms read the
/// tokens. So all that is added to the tokens is multiplied by c.
void fit_epsilon(Model& model, config::Recipe& fitted, run::Log& log) {
  const double factor = std::sqrt(kTimmEpsilon / model.recipe->number("model.norm_epsilon"));
  for (auto& [name, tensor] : model.tensors) {
    const auto holds = [&name = name](const char* part) {
      return name.find(part) != std::string::npos;
    };
    if (holds("_token") || holds("_embed") || holds(".attn.proj.") || holds(".mlp.fc2.")) {
      multiply(tensor.as<float>(), factor);
    }
  }
  fitted.set(config::parse_override(fmt::format("model.norm_epsilon={}", kTimmEpsilon)));
  log.info(
      "The tokens are scaled by {:.4g}, which makes up for the epsilon of timm's layer norms. That "
      "suits inference in fp32 or bf16. To train on, export under another name than "
      "model.safetensors, which keeps the scale.",
      factor);
}

void fit_score_scale(Model& model, config::Recipe& fitted, run::Log& log) {
  const double usual = usual_score_scale(model);
  const double factor = model.recipe->number("model.score_scale") / usual;
  for (auto& [name, tensor] : model.tensors) {
    if (name.find(".attn.qkv.") == std::string::npos) continue;
    const std::span<float> values = tensor.as<float>();
    multiply(values.first(values.size() / 3), factor);
  }
  fitted.set(config::parse_override(fmt::format("model.score_scale={}", usual)));
  log.info("The queries are scaled by {:.4g}, since timm has no model.score_scale.", factor);
}

/// Why no config can make timm compute what the model does; empty if one can.
std::string obstacle_to_config(const Model& model) {
  if (is_vit(*model.recipe) && !has_timms_stride(model)) {
    return "timm's patches lie side by side, and cannot follow model.patch_stride";
  }
  if (!crop_share(*model.recipe)) {
    return "timm crops both sides by one share, and cannot follow image.test_crop_from";
  }
  return "";
}

}  // namespace

bool gets_timm_config(const Model& model, const std::filesystem::path& out, run::Log& log) {
  // Under this name, the file and its config make a folder that timm can open.
  if (out.filename() != "model.safetensors") return false;
  const std::string obstacle = obstacle_to_config(model);
  if (obstacle.empty()) return true;
  if (const auto config = out.parent_path() / "config.json"; std::filesystem::exists(config)) {
    throw BadInput(
        "With {} beside it, timm would open {} and compute something else: {}. Remove that config, "
        "or choose another --out.",
        config.string(), out.string(), obstacle);
  }
  log.warn("No config.json is written: {}. To run the model elsewhere, export it as ONNX.",
           obstacle);
  return false;
}

std::optional<config::Recipe> fit_to_timm(Model& model, bool for_config, run::Log& log) {
  const config::Recipe& recipe = *model.recipe;
  if (!is_vit(recipe)) return std::nullopt;
  if (!has_timms_stride(model)) {
    log.info("The weights are as they were trained, and need patches {} pixels apart.",
             recipe.integer("model.patch_stride"));
    return std::nullopt;
  }
  config::Recipe fitted = recipe;
  fit_positions(model, fitted, for_config, log);
  const bool other_epsilon = recipe.number("model.norm_epsilon") != kTimmEpsilon;
  const bool other_scale = recipe.has("model.score_scale") &&
                           recipe.number("model.score_scale") != usual_score_scale(model);
  if (for_config) {
    if (other_epsilon) fit_epsilon(model, fitted, log);
    if (other_scale) fit_score_scale(model, fitted, log);
  } else if (other_epsilon || other_scale) {
    log.warn(
        "The weights need the recipe's {}, which timm's models do not have. For a folder that timm "
        "opens and computes the same with, name the file model.safetensors.",
        other_scale ? "model.score_scale" : "model.norm_epsilon");
  }
  return fitted;
}

std::string timm_config(const Model& model) {
  const config::Recipe& recipe = *model.recipe;
  const bool vit = is_vit(recipe);
  const Sides size = evaluated_size(recipe);
  const bool crops = recipe.has("image.crop_fraction");
  const Json input{{"input_size", Sides{3, size[0], size[1]}},
                   {"interpolation", recipe.text("image.interpolation")},
                   {"crop_pct", crop_share(recipe).value_or(1)},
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
