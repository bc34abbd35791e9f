#include "tasks/text/pytorchocr/sections.hpp"

#include <algorithm>
#include <map>

#include "lockstep/base/error.hpp"

namespace lockstep::tasks::text {
namespace {

using config::Ledger;

constexpr const char* kLayout = "Lockstep arranges its own tensors";

void read_imgaug(Ledger& ledger, const std::string& list) {
  for (const std::string& item : ledger.children(list)) {
    const std::string key = ledger.choice(
        item + ".type", "", {{"Fliplr", "flip"}, {"Affine", "rotate"}, {"Resize", "scale"}});
    if (key == "flip") {
      ledger.copy(item + ".args.p", "augment.flip", "1");
      continue;
    }
    const std::string path = item + (key == "rotate" ? ".args.rotate" : ".args.size");
    std::vector<double> range = ledger.numbers(path);
    if (range.size() == 1) range.push_back(range.front());
    ledger.set("augment." + key, range, path);
  }
}

void read_augmentation(Ledger& ledger, const std::string& at) {
  const std::string list = ledger.has(at + ".augmenter_args") ? at + ".augmenter_args" : at;
  if (!ledger.children(list).empty()) return read_imgaug(ledger, list);
  if (ledger.take(list) != nullptr) return;
  ledger.set("augment.flip", 0.5, at);
  ledger.set("augment.rotate", std::vector{-10, 10}, at);
  ledger.set("augment.scale", std::vector{0.5, 3.0}, at);
}

void read_crop(Ledger& ledger, const std::string& at) {
  std::vector<Index> size = ledger.integers(at + ".size", {640, 640});
  std::ranges::reverse(size);
  ledger.set("image.size", size, at + ".size");
  ledger.copy(at + ".max_tries", "augment.crop_tries");
  ledger.copy(at + ".min_crop_side_ratio", "augment.crop_side");
  ledger.require(at + ".keep_ratio", {"true"});
}

void read_resize(Ledger& ledger, const std::string& at) {
  ledger.require(at + ".keep_ratio", {"false"}, "Set limit_side_len instead of image_shape.");
  if (ledger.has(at + ".image_shape")) return ledger.copy(at + ".image_shape", "eval.size");
  const std::string limit = ledger.choice(at + ".limit_type", "min",
                                          {{"min", "eval.short_side"}, {"max", "eval.long_side"}});
  ledger.set("eval.short_side", 0, at);
  ledger.copy(at + ".limit_side_len", limit, "736");
}

/// False for a transform that training and evaluation do not share.
bool read_shared(Ledger& ledger, const Transform& transform) {
  const auto& [name, named_at, at] = transform;
  if (name == "DecodeImage") {
    const std::string mode = at + ".img_mode";
    ledger.set("image.channels", ledger.choice(mode, "RGB", {{"RGB", "rgb"}, {"BGR", "bgr"}}),
               mode);
    ledger.require(at + ".channel_first", {"false"});
  } else if (name == "NormalizeImage") {
    ledger.copy(at + ".mean", "image.mean");
    ledger.copy(at + ".std", "image.std");
    ledger.require(at + ".scale", {"1./255.", "1./255", "1.0/255.0", "1/255"});
    ledger.no_effect(at + ".order", kLayout);
  } else if (name == "ToCHWImage" || name == "KeepKeys") {
    ledger.no_effect(at, kLayout);
  } else if (name == "DetLabelEncode") {
    ledger.take(at);
  } else {
    return false;
  }
  return true;
}

[[noreturn]] void refuse_transform(const Ledger& ledger, const Transform& transform,
                                   const char* known) {
  throw BadInput("{}: the transform {} is not supported. Lockstep has {}.",
                 ledger.origin(transform.named_at), transform.name, known);
}

/// Lockstep's own order is fixed, and has each of these once.
void require_order(const Ledger& ledger, const std::vector<Transform>& transforms) {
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
          ledger.origin(named_at), name, earlier);
    }
    seen.push_back(name);
  }
}

}  // namespace

void read_training_transforms(Ledger& ledger, const std::vector<Transform>& transforms,
                              const std::string& at) {
  ledger.set("augment.flip", 0);
  ledger.set("augment.rotate", std::vector{0, 0});
  ledger.set("augment.scale", std::vector{1, 1});
  const auto place_of = [&](const char* name) {
    const auto found = std::ranges::find(transforms, name, &Transform::name);
    if (found != transforms.end()) return found;
    throw BadInput("{}: DBNet cannot train without {}; add it.", ledger.origin(at), name);
  };
  for (const Transform& transform : transforms) {
    const std::string& arguments = transform.arguments;
    if (transform.name == "IaaAugment") {
      read_augmentation(ledger, arguments);
    } else if (transform.name == "EastRandomCropData") {
      read_crop(ledger, arguments);
    } else if (transform.name == "MakeShrinkMap") {
      ledger.copy(arguments + ".shrink_ratio", "targets.shrink_ratio");
      ledger.copy(arguments + ".min_text_size", "targets.min_size");
      ledger.require(arguments + ".shrink_type", {"pyclipper"});
    } else if (transform.name == "MakeBorderMap") {
      ledger.set("targets.threshold",
                 std::vector{ledger.number(arguments + ".thresh_min", 0.3),
                             ledger.number(arguments + ".thresh_max", 0.7)},
                 arguments);
    } else if (!read_shared(ledger, transform)) {
      refuse_transform(ledger, transform,
                       "IaaAugment, EastRandomCropData, MakeShrinkMap and MakeBorderMap");
    }
  }
  require_order(ledger, transforms);
  place_of("EastRandomCropData");
  const auto shrink = place_of("MakeShrinkMap");
  const auto border = place_of("MakeBorderMap");
  require_same(ledger, border->arguments + ".shrink_ratio", shrink->arguments + ".shrink_ratio");
  ledger.set("targets.threshold_first", border < shrink, border->named_at);
}

void read_evaluation_transforms(Ledger& ledger, const std::vector<Transform>& transforms,
                                const std::vector<Transform>& training) {
  for (const Transform& transform : transforms) {
    const std::string& at = transform.arguments;
    if (transform.name == "ResizeShortSize") {
      ledger.copy(at + ".short_size", "eval.short_side");
      ledger.no_effect(at + ".resize_text_polys", "text is scored in the source image's pixels");
    } else if (transform.name == "DetResizeForTest") {
      read_resize(ledger, at);
    } else if (!read_shared(ledger, transform)) {
      refuse_transform(ledger, transform, "ResizeShortSize and DetResizeForTest");
    }
    const auto twin = std::ranges::find(training, transform.name, &Transform::name);
    if (twin == training.end()) continue;
    for (const char* key : {".img_mode", ".mean", ".std"}) {
      require_same(ledger, at + key, twin->arguments + key);
    }
  }
}

void read_backbone(Ledger& ledger, const std::string& at, const std::string& name,
                   bool disables_excitation) {
  // In the Python configs, "ResNet" is a ResNet-vd. In the YAML ones it is another network.
  const std::string family = ledger.choice(
      at + '.' + name, "",
      {{name == "type" ? "ResNet" : "ResNet_vd", "resnet"}, {"MobileNetV3", "mobilenet"}});
  if (family == "mobilenet") {
    const std::string size = at + ".model_name";
    ledger.set("model.backbone", "mobilenet_v3_" + ledger.text(size, "large"), size);
    ledger.copy(at + ".scale", "model.scale");
    const std::string disable = at + ".disable_se";
    ledger.set("model.squeeze_excite", !ledger.flag(disable, disables_excitation), disable);
    return ledger.no_effect(at + ".layers", "a MobileNet has one depth");
  }
  const std::string layers = at + ".layers";
  ledger.set("model.backbone", fmt::format("resnet{}_vd", ledger.integer(layers, 50)), layers);
  ledger.no_effect(at + ".disable_se", "a ResNet has no squeeze-excite");
  const std::string stages = at + ".dcn_stage";
  ledger.require(stages, {"[false, false, false, false]", "[false, true, true, true]"});
  if (!ledger.flag(stages + ".3", false)) return;
  ledger.set("model.deformable", true, stages);
  ledger.note(stages + ": deformable layers have one group of offsets, and PytorchOCR's have two.");
}

void read_loss(Ledger& ledger, const std::string& at, const std::string& name,
               const std::string& alpha) {
  ledger.require(at + '.' + name, {"DBLoss"});
  ledger.require(at + ".balance_loss", {"true"});
  ledger.require(at + ".eps", {"1e-6"});
  ledger.copy(at + ".alpha", "loss.probability.weight", alpha);
  ledger.copy(at + ".beta", "loss.threshold.weight");
  const std::string type = at + ".main_loss_type";
  const std::string kind =
      ledger.choice(type, "DiceLoss", {{"DiceLoss", "dice"}, {"BCELoss", "mined"}});
  ledger.set("loss.probability.kind", kind, type);
  if (kind == "mined") return ledger.copy(at + ".ohem_ratio", "loss.negative_ratio");
  ledger.no_effect(at + ".ohem_ratio", "with DiceLoss, PytorchOCR mines nothing either");
}

void read_optimizer(Ledger& ledger, const std::string& at, const std::string& name) {
  const std::string kind = ledger.choice(at + '.' + name, "Adam",
                                         {{"Adam", "adam"}, {"SGD", "sgd"}, {"Momentum", "sgd"}});
  ledger.set("optimizer.kind", kind, at + '.' + name);
  ledger.copy(at + ".weight_decay", "optimizer.weight_decay");
  if (kind == "sgd") {
    ledger.copy(at + ".momentum", "optimizer.momentum", "0");
    return ledger.copy(at + ".nesterov", "optimizer.nesterov");
  }
  ledger.copy(at + ".betas", "optimizer.betas");
  ledger.copy(at + ".eps", "optimizer.epsilon");
  ledger.require(at + ".amsgrad", {"false"});
}

void require_same(Ledger& ledger, const std::string& path, const std::string& other) {
  const config::Node* wanted = ledger.document().find(other);
  if (wanted == nullptr && ledger.has(path)) ledger.refuse(path, "Set " + other + " to it too.");
  if (wanted == nullptr) return;
  ledger.require(path, {wanted->spelling()}, "Lockstep takes only the value of " + other + ".");
}

void set_relative(Ledger& ledger, const std::string& key, const std::filesystem::path& path,
                  const std::filesystem::path& folder, const std::string& from) {
  const auto whole = [](const std::filesystem::path& part) {
    return (std::filesystem::current_path() / part).lexically_normal();
  };
  ledger.set(key, whole(path).lexically_relative(whole(folder)).string(), from);
}

}  // namespace lockstep::tasks::text
