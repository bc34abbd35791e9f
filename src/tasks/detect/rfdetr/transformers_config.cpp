#include "tasks/detect/rfdetr/transformers_config.hpp"

#include <nlohmann/json.hpp>

namespace lockstep::tasks::detect::rfdetr {
namespace {

using Json = nlohmann::json;

Json backbone_config(const config::Recipe& recipe, const Model& model) {
  return {{"model_type", "rf_detr_dinov2"},
          {"hidden_size", model.vit.width},
          {"num_hidden_layers", model.vit.depth},
          {"num_attention_heads", model.vit.heads},
          {"mlp_ratio", static_cast<Index>(recipe.number("model.mlp_ratio"))},
          {"qkv_bias", recipe.flag("model.qkv_bias")},
          {"layer_norm_eps", recipe.number("model.norm_epsilon")},
          {"patch_size", model.vit.patch},
          {"image_size", model.vit.grid_height * model.vit.patch},
          {"num_windows", model.windowing.side},
          {"out_indices", model.windowing.maps}};
}

Json model_config(const config::Recipe& recipe, const Model& model,
                  const std::vector<std::string>& classes) {
  const DecoderSizes& sizes = model.decoder;
  Json config{{"model_type", "rf_detr"},
              {"architectures", {"RfDetrForObjectDetection"}},
              {"backbone_config", backbone_config(recipe, model)},
              {"layer_norm_eps", recipe.number("model.projector_epsilon")},
              {"dropout", 0.0},
              {"d_model", sizes.width},
              {"decoder_layers", sizes.layers},
              {"decoder_ffn_dim", sizes.hidden},
              {"decoder_self_attention_heads", sizes.heads},
              {"decoder_cross_attention_heads", sizes.sampling_heads},
              {"decoder_n_points", sizes.points},
              {"num_queries", sizes.queries},
              {"group_detr", sizes.groups}};
  for (std::size_t label = 0; label < classes.size(); ++label) {
    config["id2label"][std::to_string(label)] = classes[label];
    config["label2id"][classes[label]] = label;
  }
  return config;
}

Json preprocessor_config(const config::Recipe& recipe) {
  // Pillow's numbers for its filters.
  const std::map<std::string, int> filters{
      {"nearest", 0}, {"lanczos", 1}, {"linear", 2}, {"cubic", 3}, {"area", 2}};
  const std::vector<Index> size = recipe.integers("image.size");
  return {{"image_processor_type", "RfDetrImageProcessor"},
          {"size", {{"height", size[0]}, {"width", size[1]}}},
          {"resample", filters.at(recipe.text("image.interpolation"))},
          {"image_mean", recipe.numbers("image.mean")},
          {"image_std", recipe.numbers("image.std")}};
}

}  // namespace

std::map<std::string, std::string> transformers_configs(const config::Recipe& recipe,
                                                        const Model& model,
                                                        const std::vector<std::string>& classes) {
  // Names of files, and so of classes, need not be UTF-8.
  const auto text = [](const Json& json) {
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  };
  return {{"config.json", text(model_config(recipe, model, classes))},
          {"preprocessor_config.json", text(preprocessor_config(recipe))}};
}

}  // namespace lockstep::tasks::detect::rfdetr
