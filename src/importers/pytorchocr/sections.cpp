#include "importers/pytorchocr/sections.hpp"

#include <algorithm>
#include <map>

#include "lockstep/base/error.hpp"

namespace lockstep::importers::pytorchocr {
namespace {

using config::ConfigTranslator;

constexpr const char* kLayout = "Lockstep arranges its own tensors";

void read_imgaug(ConfigTranslator& translator, const std::string& list) {
  for (const std::string& item : translator.children(list)) {
    const std::string key = translator.choice(
        item + ".type", "", {{"Fliplr", "flip"}, {"Affine", "rotate"}, {"Resize", "scale"}});
    if (key == "flip") {
      translator.copy(item + ".args.p", "augment.flip", "1");
      continue;
    }
    const std::string path = item + (key == "rotate" ? ".args.rotate" : ".args.size");
    std::vector<double> range = translator.numbers(path);
    if (range.size() == 1) range.push_back(range.front());
    translator.set("augment." + key, range, path);
  }
}

void read_augmentation(ConfigTranslator& translator, const std::string& at) {
  const std::string list = translator.has(at + ".augmenter_args") ? at + ".augmenter_args" : at;
  if (!translator.children(list).empty()) return read_imgaug(translator, list);
  if (translator.take(list) != nullptr) return;
  translator.set("augment.flip", 0.5, at);
  translator.set("augment.rotate", std::vector{-10, 10}, at);
  translator.set("augment.scale", std::vector{0.5, 3.0}, at);
}

void read_crop(ConfigTranslator& translator, const std::string& at) {
  std::vector<Index> size = translator.integers(at + ".size", {640, 640});
  std::ranges::reverse(size);
  translator.set("image.size", size, at + ".size");
  translator.copy(at + ".max_tries", "augment.crop_tries");
  translator.copy(at + ".min_crop_side_ratio", "augment.crop_side");
  translator.require(at + ".keep_ratio", {"true"});
}

void read_resize(ConfigTranslator& translator, const std::string& at) {
  translator.require(at + ".keep_ratio", {"false"}, "Set limit_side_len instead of image_shape.");
  if (translator.has(at + ".image_shape")) return translator.copy(at + ".image_shape", "eval.size");
  const std::string limit = translator.choice(
      at + ".limit_type", "min", {{"min", "eval.short_side"}, {"max", "eval.long_side"}});
  translator.set("eval.short_side", 0, at);
  translator.copy(at + ".limit_side_len", limit, "736");
}

/// False for a transform that training and evaluation do not share.
bool read_shared(ConfigTranslator& translator, const Transform& transform) {
  const auto& [name, named_at, at] = transform;
  if (name == "DecodeImage") {
    const std::string mode = at + ".img_mode";
    translator.set("image.channels",
                   translator.choice(mode, "RGB", {{"RGB", "rgb"}, {"BGR", "bgr"}}), mode);
    translator.require(at + ".channel_first", {"false"});
  } else if (name == "NormalizeImage") {
    translator.copy(at + ".mean", "image.mean");
    translator.copy(at + ".std", "image.std");
    translator.require(at + ".scale", {"1./255.", "1./255", "1.0/255.0", "1/255"});
    translator.no_effect(at + ".order", kLayout);
  } else if (name == "ToCHWImage" || name == "KeepKeys") {
    translator.no_effect(at, kLayout);
  } else if (name == "DetLabelEncode") {
    translator.take(at);
  } else {
    return false;
  }
  return true;
}

[[noreturn]] void refuse_transform(const ConfigTranslator& translator, const Transform& transform,
                                   const char* known) {
  throw BadInput("{}: the transform {} is not supported. Lockstep has {}.",
                 translator.origin(transform.named_at), transform.name, known);
}

/// Lockstep's own order is fixed, and has each of these once.
void require_order(const ConfigTranslator& translator, const std::vector<Transform>& transforms) {
  const std::map<std::string, int> stages{
      {"IaaAugment", 0}, {"EastRandomCropData", 1}, {"MakeShrinkMap", 2}, {"MakeBorderMap", 2}};
  std::vector<std::string> seen;
  for (const auto& [name, named_at, arguments] : transforms) {
    if (!stages.contains(name)) continue;
    for (const std::string& earlier : seen) {
      if (earlier != name && stages.at(earlier) <= stages.at(name)) continue;
      throw BadInput(
          "{}: {} cannot follow {}. List IaaAugment, EastRandomCropData and then the two maps, "
          "each once.",
          translator.origin(named_at), name, earlier);
    }
    seen.push_back(name);
  }
}

}  // namespace

void read_training_transforms(ConfigTranslator& translator,
                              const std::vector<Transform>& transforms, const std::string& at) {
  translator.set("augment.flip", 0);
  translator.set("augment.rotate", std::vector{0, 0});
  translator.set("augment.scale", std::vector{1, 1});
  const auto place_of = [&](const char* name) {
    const auto found = std::ranges::find(transforms, name, &Transform::name);
    if (found != transforms.end()) return found;
    throw BadInput("{}: DBNet cannot train without {}; add it.", translator.origin(at), name);
  };
  for (const Transform& transform : transforms) {
    const std::string& arguments = transform.arguments;
    if (transform.name == "IaaAugment") {
      read_augmentation(translator, arguments);
    } else if (transform.name == "EastRandomCropData") {
      read_crop(translator, arguments);
    } else if (transform.name == "MakeShrinkMap") {
      translator.copy(arguments + ".shrink_ratio", "targets.shrink_ratio");
      translator.copy(arguments + ".min_text_size", "targets.min_size");
      translator.require(arguments + ".shrink_type", {"pyclipper"});
    } else if (transform.name == "MakeBorderMap") {
      translator.set("targets.threshold",
                     std::vector{translator.number(arguments + ".thresh_min", 0.3),
                                 translator.number(arguments + ".thresh_max", 0.7)},
                     arguments);
    } else if (!read_shared(translator, transform)) {
      refuse_transform(translator, transform,
                       "IaaAugment, EastRandomCropData, MakeShrinkMap and MakeBorderMap");
    }
  }
  require_order(translator, transforms);
  place_of("EastRandomCropData");
  const auto shrink = place_of("MakeShrinkMap");
  const auto border = place_of("MakeBorderMap");
  require_same(translator, border->arguments + ".shrink_ratio",
               shrink->arguments + ".shrink_ratio");
  translator.set("targets.threshold_first", border < shrink, border->named_at);
}

void read_evaluation_transforms(ConfigTranslator& translator,
                                const std::vector<Transform>& transforms,
                                const std::vector<Transform>& training) {
  for (const Transform& transform : transforms) {
    const std::string& at = transform.arguments;
    if (transform.name == "ResizeShortSize") {
      translator.copy(at + ".short_size", "eval.short_side");
      translator.no_effect(at + ".resize_text_polys",
                           "text is scored in the source image's pixels");
    } else if (transform.name == "DetResizeForTest") {
      read_resize(translator, at);
    } else if (!read_shared(translator, transform)) {
      refuse_transform(translator, transform, "ResizeShortSize and DetResizeForTest");
    }
    const auto twin = std::ranges::find(training, transform.name, &Transform::name);
    if (twin == training.end()) continue;
    for (const char* key : {".img_mode", ".mean", ".std"}) {
      require_same(translator, at + key, twin->arguments + key);
    }
  }
}

void read_backbone(ConfigTranslator& translator, const std::string& at, const std::string& name,
                   bool disables_excitation) {
  // In the Python configs, "ResNet" is a ResNet-vd. In the YAML ones it is another network.
  const std::string family = translator.choice(
      at + '.' + name, "",
      {{name == "type" ? "ResNet" : "ResNet_vd", "resnet"}, {"MobileNetV3", "mobilenet"}});
  if (family == "mobilenet") {
    const std::string size = at + ".model_name";
    translator.set("model.backbone", "mobilenet_v3_" + translator.text(size, "large"), size);
    translator.copy(at + ".scale", "model.scale");
    const std::string disable = at + ".disable_se";
    translator.set("model.squeeze_excite", !translator.flag(disable, disables_excitation), disable);
    return translator.no_effect(at + ".layers", "a MobileNet has one depth");
  }
  const std::string layers = at + ".layers";
  translator.set("model.backbone", fmt::format("resnet{}_vd", translator.integer(layers, 50)),
                 layers);
  translator.no_effect(at + ".disable_se", "a ResNet has no squeeze-excite");
  const std::string stages = at + ".dcn_stage";
  translator.require(stages, {"[false, false, false, false]", "[false, true, true, true]"});
  if (!translator.flag(stages + ".3", false)) return;
  translator.set("model.deformable", true, stages);
  translator.note(stages +
                  ": deformable layers have one group of offsets, and PytorchOCR's have two.");
}

void read_loss(ConfigTranslator& translator, const std::string& at, const std::string& name,
               const std::string& alpha) {
  translator.require(at + '.' + name, {"DBLoss"});
  translator.require(at + ".balance_loss", {"true"});
  translator.require(at + ".eps", {"1e-6"});
  translator.copy(at + ".alpha", "loss.probability.weight", alpha);
  translator.copy(at + ".beta", "loss.threshold.weight");
  const std::string type = at + ".main_loss_type";
  const std::string kind =
      translator.choice(type, "DiceLoss", {{"DiceLoss", "dice"}, {"BCELoss", "mined"}});
  translator.set("loss.probability.kind", kind, type);
  if (kind == "mined") return translator.copy(at + ".ohem_ratio", "loss.negative_ratio");
  translator.no_effect(at + ".ohem_ratio", "with DiceLoss, PytorchOCR mines nothing either");
}

void read_optimizer(ConfigTranslator& translator, const std::string& at, const std::string& name) {
  const std::string kind = translator.choice(
      at + '.' + name, "Adam", {{"Adam", "adam"}, {"SGD", "sgd"}, {"Momentum", "sgd"}});
  translator.set("optimizer.kind", kind, at + '.' + name);
  translator.copy(at + ".weight_decay", "optimizer.weight_decay");
  if (kind == "sgd") {
    translator.copy(at + ".momentum", "optimizer.momentum", "0");
    return translator.copy(at + ".nesterov", "optimizer.nesterov");
  }
  translator.copy(at + ".betas", "optimizer.betas");
  translator.copy(at + ".eps", "optimizer.epsilon");
  translator.require(at + ".amsgrad", {"false"});
}

void require_same(ConfigTranslator& translator, const std::string& path, const std::string& other) {
  const config::Node* wanted = translator.document().find(other);
  if (wanted == nullptr && translator.has(path))
    translator.refuse(path, "Set " + other + " to it too.");
  if (wanted == nullptr) return;
  translator.require(path, {wanted->spelling()}, "Lockstep takes only the value of " + other + ".");
}

void set_relative(ConfigTranslator& translator, const std::string& key,
                  const std::filesystem::path& path, const std::filesystem::path& folder,
                  const std::string& from) {
  const auto whole = [](const std::filesystem::path& part) {
    return (std::filesystem::current_path() / part).lexically_normal();
  };
  translator.set(key, whole(path).lexically_relative(whole(folder)).string(), from);
}

}  // namespace lockstep::importers::pytorchocr
