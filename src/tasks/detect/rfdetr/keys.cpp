#include "tasks/detect/rfdetr/keys.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "lockstep/base/error.hpp"
#include "lockstep/device/products.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

void demand(bool holds, const config::Recipe& recipe, const std::string& key,
            const std::string& need) {
  if (!holds) {
    throw BadInput("{}: {} is {}, but RF-DETR needs {}.", recipe.origin(key), key,
                   recipe.spelling(key), need);
  }
}

/// Whatever trains here must also run in transformers and in the authors' package.
void check_backbone(const config::Recipe& recipe, const Model& model) {
  demand(recipe.integer("model.registers") == 0, recipe, "model.registers",
         "a DINOv2 without registers");
  for (const char* key : {"model.patch_stride", "model.score_scale"}) {
    demand(!recipe.has(key), recipe, key, "it to be left out");
  }
  const double ratio = recipe.number("model.mlp_ratio");
  demand(ratio == std::floor(ratio), recipe, "model.mlp_ratio", "a whole number");
  demand(recipe.text("model.position_resize") == "antialiased", recipe, "model.position_resize",
         "antialiased");
  demand(model.vit.grid_height == model.vit.grid_width, recipe, "model.position_grid", "a square");
  const std::vector<Index>& maps = model.windowing.maps;
  demand(!maps.empty() && std::ranges::adjacent_find(maps, std::greater_equal()) == maps.end() &&
             maps.back() <= model.vit.depth,
         recipe, "model.maps",
         fmt::format("rising numbers up to the {} of model.depth", model.vit.depth));
}

void check_decoder(const config::Recipe& recipe, const DecoderSizes& sizes) {
  demand(
      sizes.width % sizes.heads == 0 && device::attends_with_head_size(sizes.width / sizes.heads),
      recipe, "model.decoder.heads",
      fmt::format("heads of a multiple of 8 channels, up to 256, in a model.decoder.width of {}",
                  sizes.width));
  demand(sizes.width % sizes.sampling_heads == 0, recipe, "model.decoder.sampling_heads",
         fmt::format("a divisor of model.decoder.width, which is {}", sizes.width));
}

void check_input(const config::Recipe& recipe, data::ImageSize size, const Model& model) {
  const Index unit = model.unit();
  Index side = std::max(unit, (std::max(size.height, size.width) + unit / 2) / unit * unit);
  const Index nearest = side;
  while (model.proposing_cells(side) < model.decoder.queries) side += unit;
  const std::string remedy = fmt::format("Add --set 'image.size=[{0},{0}]'", side);
  demand(size.height == nearest && size.width == nearest, recipe, "image.size",
         fmt::format("a square whose side is a multiple of {}, for {} windows of patches of {}. {}",
                     unit, model.windowing.side, model.vit.patch, remedy));
  demand(side == nearest, recipe, "image.size",
         fmt::format("a patch for each of its {} queries. {}, or lower model.decoder.queries to {}",
                     model.decoder.queries, remedy, model.proposing_cells(nearest)));
}

}  // namespace

std::vector<config::Key> keys() {
  using config::integer;
  using config::number;
  constexpr auto kStrict = config::Binding::strict;
  return {
      integer("model.windows", "2", "The backbone attends within this many windows a side.")
          .between(1, 16)
          .binds_weights(),
      config::integers("model.maps", "[3, 6, 9, 12]",
                       "The blocks, from 1, that give feature maps. The block after each attends "
                       "to the whole image.")
          .between(1, 64)
          .binds_weights(kStrict),
      number("model.projector_epsilon", "1e-6",
             "What the layer norms after the projector's convolutions add to the variance.")
          .above(0)
          .at_most(1),
      integer("model.decoder.layers", "3", "The decoder's layers.")
          .between(1, 16)
          .binds_weights(kStrict),
      integer("model.decoder.width", "256", "The channels of a query, and of the joined map.")
          .between(8, 2048),
      integer("model.decoder.hidden", "2048", "The channels within a layer's perceptron.")
          .between(1, 16384),
      integer("model.decoder.heads", "8", "The heads with which queries attend to each other.")
          .between(1, 256)
          .binds_weights(kStrict),
      integer("model.decoder.sampling_heads", "16", "The heads with which queries read the map.")
          .between(1, 256)
          .binds_weights(kStrict),
      integer("model.decoder.points", "2", "The places that each of those heads reads.")
          .between(1, 16),
      integer("model.decoder.queries", "300", "The boxes that the model predicts in an image.")
          .between(1, 4096),
      integer("model.decoder.groups", "13",
              "Sets of queries that train side by side. Prediction uses the first.")
          .between(1, 32),
      number("loss.class", "1", "The weight of the classes' loss.").at_least(0),
      number("loss.l1", "5", "The weight of the L1 distance of matched boxes.").at_least(0),
      number("loss.giou", "2", "The weight of 1 − GIoU of matched boxes.").at_least(0),
      config::numbers("loss.matching", "[2, 5, 2]",
                      "The weights of class, L1 and GIoU in the cost of a match.")
          .of_length(3)
          .between(0, 1000),
      number("augment.flip", "0.5", "The probability of a horizontal flip.").between(0, 1),
      number("augment.crop.probability", "0.5", "The probability of a random crop.").between(0, 1),
      integer("augment.size_steps", "5",
              "A batch's side differs from that of image.size by up to this many patches a window.")
          .between(0, 10),
  };
}

Model model_of(const Setup& setup) {
  const config::Recipe& recipe = *setup.recipe;
  const auto size = [&](const std::string& key) { return recipe.integer("model.decoder." + key); };
  Model model{.vit = nn::vit_sizes(recipe),
              .windowing = {recipe.integer("model.windows"), recipe.integers("model.maps")},
              .projector_epsilon = static_cast<float>(recipe.number("model.projector_epsilon")),
              .decoder = {size("layers"), size("width"), size("hidden"), size("heads"),
                          size("sampling_heads"), size("points"), size("queries"), size("groups")},
              .classes = setup.classes};
  check_backbone(recipe, model);
  check_decoder(recipe, model.decoder);
  check_input(recipe, setup.size, model);
  demand(!recipe.flag("image.letterbox"), recipe, "image.letterbox",
         "stretched images, as in its training");
  model.backbone = nn::make_windowed_vit(recipe, model.windowing);
  return model;
}

Augmentation augmentation_of(const Setup& setup, const Model& model) {
  const config::Recipe& recipe = *setup.recipe;
  Augmentation how{.seed = setup.seed,
                   .flip = recipe.number("augment.flip"),
                   .crop = recipe.number("augment.crop.probability"),
                   .filter = data::filter_named(recipe.text("image.interpolation"))};
  const Index reach = recipe.integer("augment.size_steps") * model.unit();
  for (Index side = setup.size.height - reach; side <= setup.size.height + reach;
       side += model.unit()) {
    if (side > 0 && model.proposing_cells(side) >= model.decoder.queries) {
      how.sizes.push_back({side, side});
    }
  }
  return how;
}

}  // namespace lockstep::tasks::detect::rfdetr
