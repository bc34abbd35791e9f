#include "run/recipe/published_config.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/base/shape.hpp"
#include "lockstep/io/text.hpp"

namespace lockstep::run {
namespace {

using Json = nlohmann::json;
using Counts = std::vector<Index>;

struct VitSize {
  const char* name;
  Index width;
  Index depth;
};
constexpr VitSize kVitSizes[]{
    {"tiny", 192, 12}, {"small", 384, 12}, {"base", 768, 12}, {"large", 1024, 24}};

/// A network of four stages, of which each is twice as wide as the one before.
struct StagedDesign {
  std::string name;
  Index width;
  Counts blocks;
  /// The backbone that builds it, if that has another name.
  std::string backbone;
};

const std::vector<StagedDesign>& convnext_designs() {
  static const std::vector<StagedDesign> all{
      {"convnext_atto", 40, {2, 2, 6, 2}},
      {"convnext_femto", 48, {2, 2, 6, 2}},
      {"convnext_pico", 64, {2, 2, 6, 2}},
      {"convnext_nano", 80, {2, 2, 8, 2}},
      {"convnext_tiny", 96, {3, 3, 9, 3}},
      {"convnext_small", 96, {3, 3, 27, 3}},
      {"convnext_base", 128, {3, 3, 27, 3}},
      {"convnext_large", 192, {3, 3, 27, 3}},
      {"convnext_xlarge", 256, {3, 3, 27, 3}, "convnext_large"}};
  return all;
}

const std::vector<StagedDesign>& resnet_designs(bool bottlenecks) {
  static const std::vector<StagedDesign> basic{{"resnet18", 64, {2, 2, 2, 2}},
                                               {"resnet34", 64, {3, 4, 6, 3}}};
  static const std::vector<StagedDesign> deep{{"resnet50", 64, {3, 4, 6, 3}},
                                              {"resnet101", 64, {3, 4, 23, 3}},
                                              {"resnet26", 64, {2, 2, 2, 2}, "resnet50"},
                                              {"resnet152", 64, {3, 8, 36, 3}, "resnet101"}};
  return bottlenecks ? deep : basic;
}

const StagedDesign* design_named(const std::vector<StagedDesign>& all, const std::string& name) {
  const auto found = std::ranges::find(all, name, &StagedDesign::name);
  return found == all.end() ? nullptr : &*found;
}

Counts doubling(Index width) {
  return {width, 2 * width, 4 * width, 8 * width};
}

/// A whole number that is safe to compute with.
Index count_from(const Json& value) {
  constexpr Index kLargest = 1 << 20;
  const auto count = value.get<double>();
  if (count >= 0 && count <= kLargest && count == std::floor(count)) {
    return static_cast<Index>(count);
  }
  throw DamagedConfig("The config of model.weights has {} for a size or a count.", count);
}

/// From one number or two.
Counts sides_from(const Json& value) {
  if (value.is_object()) return {count_from(value.at("height")), count_from(value.at("width"))};
  if (value.is_array()) return {count_from(value.at(0)), count_from(value.at(1))};
  return {count_from(value), count_from(value)};
}

/// An object of a config, in which a null counts as absent.
class Fields {
 public:
  explicit Fields(Json object) : object_(std::move(object)) {}

  bool has(const std::string& name) const {
    return object_.contains(name) && !object_.at(name).is_null();
  }
  Json get(const std::string& name, const Json& usual) {
    asked_.insert(name);
    return has(name) ? object_.at(name) : usual;
  }
  Index count(const std::string& name, Index usual) { return count_from(get(name, usual)); }
  Counts counts(const std::string& name, const Counts& usual) {
    Counts all;
    for (const Json& item : get(name, usual)) all.push_back(count_from(item));
    return all;
  }
  std::vector<std::string> unasked() const {
    std::vector<std::string> names;
    for (const auto& item : object_.items()) {
      if (has(item.key()) && !asked_.contains(item.key())) names.push_back(item.key());
    }
    return names;
  }

 private:
  Json object_;
  std::set<std::string> asked_;
};

struct VitShape {
  bool dinov2 = false;
  Index width = 0;
  Index depth = 0;
  Index heads = 0;
  Counts patch;
  /// The image that the stored positions cover.
  Counts image;
  Index registers = 0;
  double mlp_ratio = 4;
  bool qkv_bias = true;
  double epsilon = 1e-6;
  const char* position_resize = "antialiased";
};

class ConfigReader {
 public:
  PublishedConfig result() && {
    if (!config_.unbuilt.empty()) {
      std::erase_if(config_.settings,
                    [](const auto& one) { return one.key.starts_with("model."); });
    }
    return std::move(config_);
  }

  void read_timm(const Json& json) {
    Fields top(json);
    // Early configs have everything at the top.
    Fields input(top.get("pretrained_cfg", json));
    Fields arguments(top.get("model_args", Json::object()));
    kind_ = json.at("architecture").get<std::string>();
    const Json given = input.get("input_size", {3, 224, 224});
    Counts size{count_from(given.at(1)), count_from(given.at(2))};
    require(arguments, "in_chans", given.at(0));
    if (given.at(0) != 3) refuse("input_size", given);

    const bool vit = kind_.starts_with("vit_") || kind_.starts_with("deit_");
    if (vit) {
      read_timm_vit(arguments, size);
    } else if (const StagedDesign* design = design_named(convnext_designs(), kind_)) {
      // The two forms of the perceptron hold the same numbers.
      arguments.get("conv_mlp", {});
      if (arguments.get("ls_init_value", 1) == 0) refuse("ls_init_value", 0);
      set_convnext(*design, arguments.counts("dims", doubling(design->width)),
                   arguments.counts("depths", design->blocks));
    } else {
      read_timm_resnet(arguments);
    }
    for (Fields* fields : {&top, &arguments})
      require(*fields, "global_pool", vit ? "token" : "avg");
    for (const std::string& name : arguments.unasked()) {
      const bool of_training = name.ends_with("_rate") || name.ends_with("_init");
      if (of_training || name == "num_classes" || name.ends_with("img_size")) continue;
      refuse(name, arguments.get(name, {}));
    }

    double fraction = input.get("crop_pct", 0.875);
    // DINOv2 saw this size only briefly, and its authors evaluate it at a fifth of the cost.
    if (kind_.ends_with("_dinov2") && size == Counts{518, 518} &&
        top.count("num_classes", 0) == 0) {
      size = {224, 224};
      fraction = 0.875;
    }
    set_statistics(input.get("mean", imagenet(true)), input.get("std", imagenet(false)));
    set_resizing(size, input.get("interpolation", "bicubic") != "bilinear", fraction,
                 input.get("crop_mode", "center") == "center");
  }

  void read_transformers(const Json& json, const Json& preprocessor) {
    Fields model(json);
    kind_ = json.at("model_type").get<std::string>();
    require(model, "num_channels", 3);
    if (kind_ == "rf_detr") return read_rf_detr(model, Fields(preprocessor));
    if (kind_ == "vit" || kind_ == "dinov2" || kind_ == "dinov2_with_registers") {
      read_transformers_vit(model);
    } else if (kind_ == "convnext") {
      require(model, "hidden_act", "gelu");
      require(model, "patch_size", 4);
      if (model.get("layer_scale_init_value", 1) == 0) refuse("layer_scale_init_value", 0);
      const Counts widths = model.counts("hidden_sizes", doubling(96));
      const Counts blocks = model.counts("depths", {3, 3, 9, 3});
      set_convnext(nearest_design(convnext_designs(), widths.empty() ? 0 : widths[0], blocks),
                   widths, blocks);
    } else if (kind_ == "resnet") {
      read_transformers_resnet(model);
    } else {
      config_.unbuilt = "the architecture " + kind_;
      return;
    }
    read_preprocessor(Fields(preprocessor),
                      kind_ == "vit" ? model.get("image_size", 224) : Json(224));
  }

 private:
  static Json imagenet(bool mean) {
    return mean ? Json{0.485, 0.456, 0.406} : Json{0.229, 0.224, 0.225};
  }

  static const StagedDesign& nearest_design(const std::vector<StagedDesign>& all, Index width,
                                            const Counts& blocks) {
    return *std::ranges::min_element(all, {}, [&](const StagedDesign& design) {
      return std::pair(std::abs(design.width - width), design.blocks != blocks);
    });
  }

  void set(const std::string& key, const Json& value) {
    config::Value written{.list = value.is_array()};
    for (const Json& item : value) {
      written.items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
    }
    config_.settings.push_back({key, written, ""});
  }

  void refuse(const std::string& name, const Json& value) {
    if (!config_.unbuilt.empty()) return;
    config_.unbuilt = fmt::format("a {} with {} {}", kind_, name, value.dump());
  }

  void require(Fields& fields, const std::string& name, const Json& ours) {
    if (const Json theirs = fields.get(name, ours); theirs != ours) refuse(name, theirs);
  }

  void read_timm_vit(Fields& arguments, const Counts& input) {
    for (const VitSize& size : kVitSizes) {
      for (const Index patch : {8, 14, 16, 32}) {
        const std::string stem = fmt::format("_{}_patch{}_", size.name, patch);
        const std::size_t at = kind_.find('_');
        if (kind_.compare(at, stem.size(), stem) != 0) continue;
        const std::string ending = kind_.substr(at + stem.size());
        const bool dinov2 = ending == "dinov2" || ending == "reg4_dinov2";
        if (!dinov2 && ending != "224" && ending != "384" && ending != "224_miil") continue;
        const Index registers = arguments.count("reg_tokens", ending == "reg4_dinov2" ? 4 : 0);
        // Our class token has a position of its own only where there are no registers.
        const Json bare = arguments.get("no_embed_class", ending == "reg4_dinov2");
        if (bare != (registers > 0)) refuse("no_embed_class", bare);
        set_vit({.dinov2 = arguments.get("init_values", dinov2 ? 1 : 0) != 0,
                 .width = arguments.count("embed_dim", size.width),
                 .depth = arguments.count("depth", size.depth),
                 .heads = arguments.count("num_heads", size.width / 64),
                 .patch = sides_from(arguments.get("patch_size", patch)),
                 .image = sides_from(arguments.get("img_size", input)),
                 .registers = registers,
                 .mlp_ratio = arguments.get("mlp_ratio", 4),
                 .qkv_bias = arguments.get("qkv_bias", ending != "224_miil")});
        return;
      }
    }
    config_.unbuilt = "the architecture " + kind_;
  }

  void read_timm_resnet(Fields& arguments) {
    for (const int depth : {18, 34, 50, 101, 152}) {
      if (kind_ != fmt::format("resnet{}d", depth)) continue;
      set("model.backbone", fmt::format("resnet{}_vd", depth));
      return;
    }
    for (const int depth : {14, 26, 50, 101, 200, 269}) {
      if (kind_ != fmt::format("resnest{}{}", depth, depth > 50 ? 'e' : 'd')) continue;
      set("model.backbone", fmt::format("resnest{}", depth));
      return;
    }
    for (const bool bottlenecks : {false, true}) {
      const auto& all = resnet_designs(bottlenecks);
      if (const StagedDesign* design = design_named(all, kind_)) {
        set_staged(all, *design, design->width, arguments.counts("layers", design->blocks));
        return;
      }
    }
    if (config_.unbuilt.empty()) config_.unbuilt = "the architecture " + kind_;
  }

  void read_transformers_vit(Fields& model) {
    const bool dinov2 = kind_ != "vit";
    const bool with_registers = kind_ == "dinov2_with_registers";
    require(model, "hidden_act", "gelu");
    require(model, "use_swiglu_ffn", false);
    const Index width = model.count("hidden_size", 768);
    // The backbone rounds the width times the ratio down.
    const auto hidden = static_cast<double>(model.count("intermediate_size", 3072));
    double ratio = hidden / static_cast<double>(std::max<Index>(1, width));
    if (ratio * static_cast<double>(width) < hidden) ratio = std::nextafter(ratio, 2 * ratio);
    set_vit({.dinov2 = dinov2,
             .width = width,
             .depth = model.count("num_hidden_layers", 12),
             .heads = model.count("num_attention_heads", 12),
             .patch = sides_from(model.get("patch_size", dinov2 && !with_registers ? 14 : 16)),
             .image = sides_from(model.get("image_size", 224)),
             .registers = with_registers ? model.count("num_register_tokens", 4) : 0,
             .mlp_ratio = dinov2 ? model.get("mlp_ratio", 4).get<double>() : ratio,
             .qkv_bias = model.get("qkv_bias", true),
             .epsilon = model.get("layer_norm_eps", dinov2 ? 1e-6 : 1e-12),
             .position_resize = with_registers || kind_ == "rf_detr" ? "antialiased" : "bicubic"});
  }

  void read_rf_detr(Fields& model, Fields input) {
    Fields backbone(model.get("backbone_config", Json::object()));
    read_transformers_vit(backbone);
    set("model.family", "rfdetr");
    require(backbone, "apply_layernorm", true);
    require(model, "hidden_expansion", 0.5);
    require(model, "activation_function", "silu");
    require(model, "decoder_activation_function", "relu");
    set("model.windows", backbone.count("num_windows", 4));
    const Index depth = backbone.count("num_hidden_layers", 12);
    set("model.maps", backbone.counts("out_indices", backbone.counts("_out_indices", {depth})));
    set("model.projector_epsilon", model.get("layer_norm_eps", 1e-5));
    set("model.decoder.layers", model.count("decoder_layers", 3));
    set("model.decoder.width", model.count("d_model", 256));
    set("model.decoder.hidden", model.count("decoder_ffn_dim", 2048));
    set("model.decoder.heads", model.count("decoder_self_attention_heads", 8));
    set("model.decoder.sampling_heads", model.count("decoder_cross_attention_heads", 16));
    set("model.decoder.points", model.count("decoder_n_points", 4));
    set("model.decoder.queries", model.count("num_queries", 300));
    set("model.decoder.groups", model.count("group_detr", 13));
    read_statistics(input);
    const Json labels = model.get("id2label", Json::object());
    for (std::size_t label = 0; labels.contains(std::to_string(label)); ++label) {
      config_.classes.push_back(labels.at(std::to_string(label)));
    }
    // Those are the library's stand-ins for names.
    if (!config_.classes.empty() && config_.classes.front() == "LABEL_0") config_.classes.clear();
  }

  void read_transformers_resnet(Fields& model) {
    require(model, "hidden_act", "relu");
    require(model, "downsample_in_first_stage", false);
    require(model, "downsample_in_bottleneck", false);
    const bool bottlenecks = model.get("layer_type", "bottleneck") == "bottleneck";
    const Index width = model.count("embedding_size", 64);
    const Counts widths = model.counts("hidden_sizes", doubling(256));
    if (widths != doubling(bottlenecks ? 4 * width : width)) refuse("hidden_sizes", widths);
    const Counts blocks = model.counts("depths", {3, 4, 6, 3});
    const auto& all = resnet_designs(bottlenecks);
    set_staged(all, nearest_design(all, width, blocks), width, blocks);
  }

  void read_statistics(Fields& input) {
    const bool vit = kind_ == "vit";
    const Json halves{0.5, 0.5, 0.5};
    if (input.get("do_normalize", true) == true) {
      set_statistics(input.get("image_mean", vit ? halves : imagenet(true)),
                     input.get("image_std", vit ? halves : imagenet(false)));
    } else {
      set_statistics({0, 0, 0}, {1, 1, 1});
    }
  }

  /// What the file leaves out is as the model's usual processor has it.
  void read_preprocessor(Fields input, const Json& usual_size) {
    const bool vit = kind_ == "vit";
    read_statistics(input);
    constexpr int kPillowsBilinear = 2;
    const bool bicubic = input.get("resample", vit ? kPillowsBilinear : 3) != kPillowsBilinear;
    Json resized = input.get("size", usual_size);
    const bool by_short_side = resized.contains("shortest_edge");
    if (by_short_side) resized = Json(resized.at("shortest_edge"));
    const Counts size = sides_from(resized);
    if (input.has("crop_size") && input.get("do_center_crop", true) == true) {
      const Counts crop = sides_from(input.get("crop_size", {}));
      set_resizing(crop, bicubic, static_cast<double>(crop[0]) / static_cast<double>(size[0]),
                   by_short_side);
    } else if (vit || (size[0] >= 384 && !kind_.starts_with("dinov2"))) {
      set_resizing(size, bicubic, 1, false);
    } else {
      set_resizing(size, bicubic, input.get("crop_pct", 0.875), true);
    }
  }

  void set_vit(const VitShape& vit) {
    const auto sizes = std::span(kVitSizes).subspan(vit.dinov2 ? 1 : 0);
    const VitSize& size = *std::ranges::min_element(
        sizes, {}, [&](const VitSize& one) { return std::abs(one.width - vit.width); });
    const Index patch = std::max<Index>(1, vit.patch[0]);
    if (vit.patch[1] != patch) refuse("patch_size", vit.patch);
    set("model.backbone", fmt::format("{}_{}", vit.dinov2 ? "dinov2" : "vit", size.name));
    if (vit.width != size.width) set("model.width", vit.width);
    if (vit.depth != size.depth) set("model.depth", vit.depth);
    set("model.heads", vit.heads);
    set("model.mlp_ratio", vit.mlp_ratio);
    set("model.qkv_bias", vit.qkv_bias);
    set("model.patch", patch);
    set("model.registers", vit.registers);
    set("model.position_grid", Counts{vit.image[0] / patch, vit.image[1] / patch});
    set("model.position_resize", vit.position_resize);
    set("model.norm_epsilon", vit.epsilon);
  }

  void set_convnext(const StagedDesign& design, const Counts& widths, const Counts& blocks) {
    if (widths.empty() || widths != doubling(widths[0])) return refuse("the widths", widths);
    set_staged(convnext_designs(), design, widths[0], blocks);
  }

  void set_staged(const std::vector<StagedDesign>& all, const StagedDesign& design, Index width,
                  const Counts& blocks) {
    const StagedDesign& ours =
        design.backbone.empty() ? design : *design_named(all, design.backbone);
    if (blocks.size() != ours.blocks.size()) refuse("the depths", blocks);
    set("model.backbone", ours.name);
    if (width != ours.width) set("model.width", width);
    if (blocks != ours.blocks) set("model.blocks", blocks);
  }

  void set_statistics(const Json& mean, const Json& deviation) {
    const auto of_each = [](const Json& one) {
      return one.is_number() ? Json{one, one, one} : one;
    };
    set("image.mean", of_each(mean));
    set("image.std", of_each(deviation));
  }

  /// Evaluation sees the central `fraction` of the image.
  void set_resizing(const Counts& size, bool bicubic, double fraction, bool in_proportion) {
    set("image.size", size);
    set("image.interpolation", bicubic ? "bicubic" : "bilinear");
    fraction = std::clamp(std::isnan(fraction) ? 1 : fraction, 0.1, 1.0);
    const auto whole = [&](Index side) {
      return static_cast<Index>(static_cast<double>(side) / fraction + 1e-6);
    };
    if (in_proportion) {
      set("image.crop_fraction", fraction);
    } else if (fraction < 1) {
      set("image.test_crop_from", Counts{whole(size[0]), whole(size[1])});
    }
  }

  PublishedConfig config_;
  /// The library's name for the architecture.
  std::string kind_;
};

}  // namespace

std::optional<PublishedConfig> read_published_config(const std::string& weights,
                                                     const io::HubOptions& hub) {
  constexpr std::size_t kLargestConfig = std::size_t{16} << 20U;
  const auto file = io::find_beside_weights(weights, "config.json", hub);
  if (!file) return std::nullopt;
  const auto read = [](const std::filesystem::path& path) {
    // Copying JSON takes stack for each level.
    const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < 16; };
    return Json::parse(io::read_text(path, kLargestConfig), shallow);
  };
  const auto names = [](const Json& json, const char* key) {
    return json.contains(key) && json.at(key).is_string();
  };
  std::filesystem::path reading = *file;
  ConfigReader reader;
  try {
    const Json json = read(*file);
    if (names(json, "architecture") && (json.contains("pretrained_cfg") || json.contains("mean"))) {
      reader.read_timm(json);
    } else if (names(json, "model_type")) {
      const auto other = io::find_beside_weights(weights, "preprocessor_config.json", hub);
      reading = other.value_or(*file);
      const Json preprocessor = other ? read(*other) : Json::object();
      reading = *file;
      reader.read_transformers(json, preprocessor);
    } else {
      return std::nullopt;
    }
  } catch (const Json::exception& error) {
    throw DamagedConfig(
        "{} cannot be read as the config of model.weights ({}). Mend it, "
        "or move it away and describe the model in the recipe.",
        reading.string(), error.what());
  }
  return std::move(reader).result();
}

}  // namespace lockstep::run
