// TrainReader and EvalReader, with their transforms.

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "lockstep/base/error.hpp"

#include "importers/paddle/translation.hpp"

namespace lockstep::importers::paddle {
namespace {

using config::ConfigTranslator;
using Numbers = std::vector<double>;

constexpr double kWhite = 255;

struct Normalization {
  Numbers mean{0, 0, 0};
  Numbers deviation{1 / kWhite, 1 / kWhite, 1 / kWhite};
  std::string from;
};

/// A reader's sample and batch transforms. An item is `!Name {...}` or `Name: {...}`.
std::vector<Module> transforms_of(ConfigTranslator& translator, const std::string& reader) {
  std::vector<Module> transforms;
  for (const char* list : {".sample_transforms", ".batch_transforms"}) {
    const std::vector<std::string> items = translator.children(reader + list);
    if (items.empty())
      translator.require(reader + list, {"[]"}, "It must be a list of transforms.");
    for (const std::string& item : items) {
      const config::Node& node = *translator.document().find(item);
      if (node.tag.empty() && (!node.is_map() || node.children.size() != 1)) {
        translator.refuse(item, "A transform is written `Name: {...}` or `!Name {...}`.");
      }
      const std::string& name = node.tag.empty() ? node.children[0].key : node.tag;
      const std::string section = node.tag.empty() ? fmt::format("{}.{}", item, name) : item;
      if (translator.children(section).empty()) translator.take(section);
      transforms.push_back({name, section, item});
    }
  }
  return transforms;
}

std::string filter_of(ConfigTranslator& translator, const std::string& path, const char* fallback) {
  return translator.choice(
      path, fallback,
      {{"0", "nearest"}, {"1", "linear"}, {"2", "cubic"}, {"3", "area"}, {"4", "lanczos"}});
}

/// A side, or a height and a width.
std::vector<Index> size_at(ConfigTranslator& translator, const std::string& path) {
  std::vector<Index> size = translator.integers(path);
  if (size.size() == 1) size.push_back(size[0]);
  if (size.size() != 2) translator.refuse(path, "It must be a side, or a height and a width.");
  return size;
}

void require_stretching(ConfigTranslator& translator, const Module& resize) {
  const char* remedy = "PP-YOLO stretches its images.";
  translator.require(resize / "keep_ratio", {"false"}, remedy);
  translator.require(resize / "max_size", {"0"}, remedy);
  translator.require(resize / "use_cv2", {"true"});
}

Normalization read_normalization(Translation& config, const Module& step) {
  ConfigTranslator& translator = config.translator;
  Normalization result{
      translator.numbers(step / "mean", {0.485, 0.456, 0.406}),
      translator.numbers(step / "std",
                         config.legacy ? Numbers{1, 1, 1} : Numbers{0.229, 0.224, 0.225}),
      step.from};
  translator.take(step / "is_channel_first");
  if (translator.choice(step / "norm_type", "mean_std", {{"mean_std", ""}, {"none", "none"}}) ==
      "none") {
    result = {{0, 0, 0}, {1, 1, 1}, step.from};
  }
  if (!translator.flag(step / "is_scale", true)) {
    for (double& value : result.mean) value /= kWhite;
    for (double& value : result.deviation) value /= kWhite;
  }
  return result;
}

/// The transforms that both readers have. Most only change how the data is laid out.
bool read_shared(Translation& config, const Module& step, Normalization& normalization) {
  ConfigTranslator& translator = config.translator;
  if (step.name == "NormalizeImage") {
    normalization = read_normalization(config, step);
  } else if (step.name == "Decode" || step.name == "DecodeImage") {
    translator.require(step / "to_rgb", {"true"}, "Models take RGB.");
    translator.require(step / "with_cutmix", {"false"});
    translator.take(step / "with_mixup");
  } else if (step.name == "Permute") {
    if (translator.flag(step / "to_bgr", config.legacy)) {
      translator.refuse(step / "to_bgr", "Models take RGB: set it to false.");
    }
    translator.require(step / "channel_first", {"true"});
  } else {
    return step.name == "NormalizeBox" || step.name == "BboxXYXY2XYWH";
  }
  return true;
}

[[noreturn]] void refuse_transform(const ConfigTranslator& translator, const Module& step,
                                   const char* known) {
  throw BadInput("{}: the transform {} is not supported here. Lockstep has {}.",
                 translator.origin(step.from), step.name, known);
}

/// Gives whether mixup is on.
bool read_mixup(Translation& config, const Module& step) {
  ConfigTranslator& translator = config.translator;
  translator.set(
      "augment.mixup.beta",
      Numbers{translator.number(step / "alpha", 1.5), translator.number(step / "beta", 1.5)},
      step.from);
  const std::string path = "TrainReader.mixup_epoch";
  const Index epochs = translator.integer(path, -1);
  if (epochs > 0) translator.set("augment.mixup.epochs", epochs, path);
  const bool on = epochs > 0 || (epochs == 0 && !config.legacy);
  if (epochs <= 0) {
    translator.note(
        fmt::format("{}: {} means that mixup is {}, as in this config's PaddleDetection.",
                    translator.origin(path), epochs, on ? "always on" : "off"));
  }
  return on;
}

// In PaddleDetection's colour operations and in RandomExpand, `prob` is that of doing nothing.

void read_distortion(Translation& config, const Module& step) {
  ConfigTranslator& translator = config.translator;
  for (const std::string property : {"brightness", "contrast", "saturation", "hue"}) {
    Numbers span = translator.numbers(step / property);
    if (span.size() == 3) span[2] = 1 - span[2];
    if (!span.empty()) translator.set("augment.distort." + property, span, step / property);
  }
  translator.set("augment.distort.model", step.name == "ColorDistort" ? "linear" : "pillow",
                 step.from);
  translator.set("augment.distort.shuffle", translator.flag(step / "random_apply", true),
                 step.from);
  translator.copy(step / "count", "augment.distort.count");
  translator.copy(step / "prob", "augment.distort.probability");
  translator.require(step / "random_channel", {"false"});
  translator.require(step / "hsv_format", {"false"});
}

void read_expansion(ConfigTranslator& translator, const Module& step) {
  translator.copy(step / "ratio", "augment.expand.ratio");
  translator.set("augment.expand.probability", 1 - translator.number(step / "prob", 0.5),
                 step / "prob");
  Numbers fill = translator.numbers(step / "fill_value", {127.5});
  if (fill.size() == 1) fill = {fill[0], fill[0], fill[0]};
  translator.set("augment.expand.fill", fill, step / "fill_value");
}

void read_crop(ConfigTranslator& translator, const Module& step) {
  const std::string aspect = step / "aspect_ratio";
  const bool apart = translator.document().find(aspect) != nullptr && !translator.has(aspect);
  translator.copy(aspect, "augment.crop.aspect", apart ? "[]" : "");
  translator.copy(step / "thresholds", "augment.crop.overlaps");
  translator.copy(step / "scaling", "augment.crop.scale");
  translator.copy(step / "num_attempts", "augment.crop.attempts");
  translator.copy(step / "prob", "augment.crop.probability");
  translator.set("augment.crop.allow_whole", translator.flag(step / "allow_no_crop", true),
                 step.from);
  translator.set("augment.crop.cover_all", translator.flag(step / "cover_all_box", false),
                 step.from);
  translator.set("augment.crop.over_box",
                 translator.choice(step / "ioumode", "iou", {{"iou", "false"}, {"iof", "true"}}),
                 step.from);
}

bool resizes(const Module& step) {
  return step.name == "BatchRandomResize" || step.name == "RandomShape" || step.name == "Resize" ||
         step.name == "ResizeImage";
}

void read_sizes(ConfigTranslator& translator, const Module& step) {
  require_stretching(translator, step);
  const bool shape = step.name == "RandomShape";
  const bool per_batch = shape || step.name == "BatchRandomResize";
  const std::string path = step / (shape ? "sizes" : "target_size");
  std::vector<std::string> choices{path};
  if (per_batch && translator.flag(step / "random_size", true)) choices = translator.children(path);
  if (choices.empty()) translator.refuse(path, "It must be a list of sizes.");
  std::vector<Index> heights;
  std::vector<Index> widths;
  for (const std::string& choice : choices) {
    const std::vector<Index> size = size_at(translator, choice);
    heights.push_back(size[0]);
    widths.push_back(size[1]);
  }
  translator.take(path);
  translator.set("augment.sizes", heights, path);
  if (widths != heights) translator.set("augment.widths", widths, path);
  const std::string filter = filter_of(translator, step / "interp", per_batch ? "0" : "1");
  if (!per_batch || !translator.flag(step / (shape ? "random_inter" : "random_interp"), false)) {
    translator.set("augment.interpolations", std::vector{filter}, step / "interp");
  }
}

void read_targets(Translation& config, const Module& step) {
  ConfigTranslator& translator = config.translator;
  const Levels& levels = config.levels;
  const char* remedy = "YOLOv3Head has others, and the two must be the same.";
  if (translator.numbers(step / "anchors", levels.anchors) != levels.anchors) {
    translator.refuse(step / "anchors", remedy);
  }
  if (translator.integers(step / "anchor_masks", levels.masks) != levels.masks) {
    translator.refuse(step / "anchor_masks", remedy);
  }
  config.require_strides(step / "downsample_ratios");
  translator.copy(step / "iou_thresh", "loss.anchor_iou");
  translator.no_effect(step / "num_classes", "classes come from the data");
}

/// Returns our name for `step`, if it is one of `augment.transforms`.
std::string read_training_transform(Translation& config, const Module& step) {
  ConfigTranslator& translator = config.translator;
  const auto is = [&](std::initializer_list<const char*> names) {
    return std::ranges::count(names, step.name) != 0;
  };
  if (is({"Mixup", "MixupImage"})) return read_mixup(config, step) ? "mixup" : "";
  if (is({"RandomDistort", "ColorDistort"})) {
    // The static graphs have another transform of the first name.
    if (config.legacy && is({"RandomDistort"})) refuse_transform(translator, step, "ColorDistort");
    read_distortion(config, step);
    return "distort";
  }
  if (is({"RandomExpand"})) {
    read_expansion(translator, step);
    return "expand";
  }
  if (is({"RandomCrop"})) {
    read_crop(translator, step);
    return "crop";
  }
  if (is({"RandomFlip", "RandomFlipImage"})) {
    translator.copy(step / "prob", "augment.flip");
    translator.take(step / "is_normalized");
    return "flip";
  }
  if (resizes(step)) {
    read_sizes(translator, step);
  } else if (is({"PadBox"})) {
    translator.no_effect(step / "num_max_boxes",
                         "labels are padded to as many boxes as the data has");
  } else if (is({"Gt2YoloTarget"})) {
    read_targets(config, step);
  } else {
    refuse_transform(translator, step,
                     "mixup, colour distortion, expansion, cropping, flipping and resizing");
  }
  return "";
}

Normalization read_training(Translation& config) {
  ConfigTranslator& translator = config.translator;
  Normalization normalization;
  std::vector<std::string> ours;
  bool lists_mixup = false;
  const std::vector<Module> steps = transforms_of(translator, "TrainReader");
  Index resizes_to_come = std::ranges::count_if(steps, resizes);
  for (const Module& step : steps) {
    if (read_shared(config, step, normalization)) continue;
    if (resizes(step) && --resizes_to_come > 0) {
      translator.no_effect(step.section,
                           "an image is resized once, to the size that is listed last");
      continue;
    }
    lists_mixup = lists_mixup || step.name.starts_with("Mixup");
    if (std::string word = read_training_transform(config, step); !word.empty()) {
      ours.push_back(std::move(word));
    }
  }
  translator.set("augment.transforms", ours, "TrainReader.sample_transforms");
  if (!lists_mixup) translator.no_effect("TrainReader.mixup_epoch", "no transform mixes images");
  translator.require("TrainReader.cutmix_epoch", {"-1"});
  translator.require("TrainReader.mosaic_epoch", {"-1"});
  translator.require("TrainReader.class_aware_sampling", {"false"});
  translator.require("TrainReader.shuffle", {"true"}, "Training always shuffles.");
  return normalization;
}

Normalization read_evaluation(Translation& config) {
  ConfigTranslator& translator = config.translator;
  Normalization normalization;
  for (const Module& step : transforms_of(translator, "EvalReader")) {
    if (read_shared(config, step, normalization)) continue;
    if (step.name == "Resize" || step.name == "ResizeImage") {
      require_stretching(translator, step);
      translator.set("image.size", size_at(translator, step / "target_size"), step / "target_size");
      translator.set("image.interpolation", filter_of(translator, step / "interp", "1"),
                     step / "interp");
    } else if (step.name == "PadBox") {
      translator.no_effect(step.section, "evaluation scores every image and box once");
    } else {
      refuse_transform(translator, step, "only resizing and normalising in evaluation");
    }
  }
  config.no_effect("EvalReader", {"batch_size", "shuffle", "drop_last", "drop_empty"},
                   "evaluation scores every image and box once");
  return normalization;
}

}  // namespace

void translate_readers(Translation& config) {
  ConfigTranslator& translator = config.translator;
  const Normalization training = read_training(config);
  const Normalization evaluation = read_evaluation(config);
  if (translator.has("EvalReader.sample_transforms") &&
      (training.mean != evaluation.mean || training.deviation != evaluation.deviation)) {
    translator.refuse(evaluation.from.empty() ? training.from : evaluation.from,
                      "TrainReader and EvalReader must normalise alike.");
  }
  translator.set("image.mean", training.mean, training.from);
  translator.set("image.std", training.deviation, training.from);

  const char* threads = "the loader's threads follow --threads, and need no buffers";
  translator.no_effect("worker_num", threads);
  for (const char* reader : {"TrainReader", "EvalReader"}) {
    config.no_effect(
        reader, {"worker_num", "bufsize", "memsize", "use_process", "use_shared_memory"}, threads);
    config.no_effect(reader, {"inputs_def", "collate_batch"}, "the inputs follow from the model");
  }
  translator.no_effect("TrainReader.drop_last", "a batch runs on into the next epoch");
  if (!config.legacy) translator.no_effect("TrainReader.drop_empty", "allow_empty decides");
  config.no_effect("", {"TestReader", "TestDataset"}, "new images are treated as in evaluation");
}

}  // namespace lockstep::importers::paddle
