// TrainReader and EvalReader, with their transforms.

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "lockstep/base/error.hpp"

#include "tasks/detect/paddle/translation.hpp"

namespace lockstep::tasks::detect::paddle {
namespace {

using config::Ledger;
using Numbers = std::vector<double>;

constexpr double kWhite = 255;

struct Normalization {
  Numbers mean{0, 0, 0};
  Numbers deviation{1 / kWhite, 1 / kWhite, 1 / kWhite};
  std::string from;
};

/// Both lists of a reader. An item is `!Name {...}` or `Name: {...}`.
std::vector<Module> transforms_of(Ledger& ledger, const std::string& reader) {
  std::vector<Module> transforms;
  for (const char* list : {".sample_transforms", ".batch_transforms"}) {
    const std::vector<std::string> items = ledger.children(reader + list);
    if (items.empty()) ledger.require(reader + list, {"[]"}, "It must be a list of transforms.");
    for (const std::string& item : items) {
      const config::Node& node = *ledger.document().find(item);
      if (node.tag.empty() && (!node.is_map() || node.children.size() != 1)) {
        ledger.refuse(item, "A transform is written `Name: {...}` or `!Name {...}`.");
      }
      const std::string& name = node.tag.empty() ? node.children[0].key : node.tag;
      const std::string section = node.tag.empty() ? fmt::format("{}.{}", item, name) : item;
      if (ledger.children(section).empty()) ledger.take(section);
      transforms.push_back({name, section, item});
    }
  }
  return transforms;
}

std::string filter_of(Ledger& ledger, const std::string& path, const char* fallback) {
  return ledger.choice(
      path, fallback,
      {{"0", "nearest"}, {"1", "linear"}, {"2", "cubic"}, {"3", "area"}, {"4", "lanczos"}});
}

/// A side, or a height and a width.
std::vector<Index> size_at(Ledger& ledger, const std::string& path) {
  std::vector<Index> size = ledger.integers(path);
  if (size.size() == 1) size.push_back(size[0]);
  if (size.size() != 2) ledger.refuse(path, "It must be a side, or a height and a width.");
  return size;
}

void require_stretching(Ledger& ledger, const Module& resize) {
  const char* remedy = "PP-YOLO stretches its images.";
  ledger.require(resize / "keep_ratio", {"false"}, remedy);
  ledger.require(resize / "max_size", {"0"}, remedy);
  ledger.require(resize / "use_cv2", {"true"});
}

Normalization read_normalization(Translation& config, const Module& step) {
  Ledger& ledger = config.ledger;
  Normalization result{
      ledger.numbers(step / "mean", {0.485, 0.456, 0.406}),
      ledger.numbers(step / "std", config.legacy ? Numbers{1, 1, 1} : Numbers{0.229, 0.224, 0.225}),
      step.from};
  ledger.take(step / "is_channel_first");
  if (ledger.choice(step / "norm_type", "mean_std", {{"mean_std", ""}, {"none", "none"}}) ==
      "none") {
    result = {{0, 0, 0}, {1, 1, 1}, step.from};
  }
  if (!ledger.flag(step / "is_scale", true)) {
    for (double& value : result.mean) value /= kWhite;
    for (double& value : result.deviation) value /= kWhite;
  }
  return result;
}

/// The transforms that both readers have. Most only change how the data is laid out.
bool read_shared(Translation& config, const Module& step, Normalization& normalization) {
  Ledger& ledger = config.ledger;
  if (step.name == "NormalizeImage") {
    normalization = read_normalization(config, step);
  } else if (step.name == "Decode" || step.name == "DecodeImage") {
    ledger.require(step / "to_rgb", {"true"}, "Models take RGB.");
    ledger.require(step / "with_cutmix", {"false"});
    ledger.take(step / "with_mixup");
  } else if (step.name == "Permute") {
    if (ledger.flag(step / "to_bgr", config.legacy)) {
      ledger.refuse(step / "to_bgr", "Models take RGB: set it to false.");
    }
    ledger.require(step / "channel_first", {"true"});
  } else {
    return step.name == "NormalizeBox" || step.name == "BboxXYXY2XYWH";
  }
  return true;
}

[[noreturn]] void refuse_transform(const Ledger& ledger, const Module& step, const char* known) {
  throw BadInput("{}: the transform {} is not supported here. Lockstep has {}.",
                 ledger.origin(step.from), step.name, known);
}

/// Gives whether mixup is on.
bool read_mixup(Translation& config, const Module& step) {
  Ledger& ledger = config.ledger;
  ledger.set("augment.mixup.beta",
             Numbers{ledger.number(step / "alpha", 1.5), ledger.number(step / "beta", 1.5)},
             step.from);
  const std::string path = "TrainReader.mixup_epoch";
  const Index epochs = ledger.integer(path, -1);
  if (epochs > 0) ledger.set("augment.mixup.epochs", epochs, path);
  const bool on = epochs > 0 || (epochs == 0 && !config.legacy);
  if (epochs <= 0) {
    ledger.note(fmt::format("{}: {} means that mixup is {}, as in this config's PaddleDetection.",
                            ledger.origin(path), epochs, on ? "always on" : "off"));
  }
  return on;
}

// In PaddleDetection's colour operations and in RandomExpand, `prob` is that of doing nothing.

void read_distortion(Translation& config, const Module& step) {
  Ledger& ledger = config.ledger;
  for (const std::string property : {"brightness", "contrast", "saturation", "hue"}) {
    Numbers span = ledger.numbers(step / property);
    if (span.size() == 3) span[2] = 1 - span[2];
    if (!span.empty()) ledger.set("augment.distort." + property, span, step / property);
  }
  ledger.set("augment.distort.model", step.name == "ColorDistort" ? "linear" : "pillow", step.from);
  ledger.set("augment.distort.shuffle", ledger.flag(step / "random_apply", true), step.from);
  ledger.copy(step / "count", "augment.distort.count");
  ledger.copy(step / "prob", "augment.distort.probability");
  ledger.require(step / "random_channel", {"false"});
  ledger.require(step / "hsv_format", {"false"});
}

void read_expansion(Ledger& ledger, const Module& step) {
  ledger.copy(step / "ratio", "augment.expand.ratio");
  ledger.set("augment.expand.probability", 1 - ledger.number(step / "prob", 0.5), step / "prob");
  Numbers fill = ledger.numbers(step / "fill_value", {127.5});
  if (fill.size() == 1) fill = {fill[0], fill[0], fill[0]};
  ledger.set("augment.expand.fill", fill, step / "fill_value");
}

void read_crop(Ledger& ledger, const Module& step) {
  const std::string aspect = step / "aspect_ratio";
  const bool apart = ledger.document().find(aspect) != nullptr && !ledger.has(aspect);
  ledger.copy(aspect, "augment.crop.aspect", apart ? "[]" : "");
  ledger.copy(step / "thresholds", "augment.crop.overlaps");
  ledger.copy(step / "scaling", "augment.crop.scale");
  ledger.copy(step / "num_attempts", "augment.crop.attempts");
  ledger.copy(step / "prob", "augment.crop.probability");
  ledger.set("augment.crop.allow_whole", ledger.flag(step / "allow_no_crop", true), step.from);
  ledger.set("augment.crop.cover_all", ledger.flag(step / "cover_all_box", false), step.from);
  ledger.set("augment.crop.over_box",
             ledger.choice(step / "ioumode", "iou", {{"iou", "false"}, {"iof", "true"}}),
             step.from);
}

bool resizes(const Module& step) {
  return step.name == "BatchRandomResize" || step.name == "RandomShape" || step.name == "Resize" ||
         step.name == "ResizeImage";
}

void read_sizes(Ledger& ledger, const Module& step) {
  require_stretching(ledger, step);
  const bool shape = step.name == "RandomShape";
  const bool per_batch = shape || step.name == "BatchRandomResize";
  const std::string path = step / (shape ? "sizes" : "target_size");
  std::vector<std::string> choices{path};
  if (per_batch && ledger.flag(step / "random_size", true)) choices = ledger.children(path);
  if (choices.empty()) ledger.refuse(path, "It must be a list of sizes.");
  std::vector<Index> heights;
  std::vector<Index> widths;
  for (const std::string& choice : choices) {
    const std::vector<Index> size = size_at(ledger, choice);
    heights.push_back(size[0]);
    widths.push_back(size[1]);
  }
  ledger.take(path);
  ledger.set("augment.sizes", heights, path);
  if (widths != heights) ledger.set("augment.widths", widths, path);
  const std::string filter = filter_of(ledger, step / "interp", per_batch ? "0" : "1");
  if (!per_batch || !ledger.flag(step / (shape ? "random_inter" : "random_interp"), false)) {
    ledger.set("augment.interpolations", std::vector{filter}, step / "interp");
  }
}

void read_targets(Translation& config, const Module& step) {
  Ledger& ledger = config.ledger;
  const Levels& levels = config.levels;
  const char* remedy = "YOLOv3Head has others, and the two must be the same.";
  if (ledger.numbers(step / "anchors", levels.anchors) != levels.anchors) {
    ledger.refuse(step / "anchors", remedy);
  }
  if (ledger.integers(step / "anchor_masks", levels.masks) != levels.masks) {
    ledger.refuse(step / "anchor_masks", remedy);
  }
  config.require_strides(step / "downsample_ratios");
  ledger.copy(step / "iou_thresh", "loss.anchor_iou");
  ledger.no_effect(step / "num_classes", "classes come from the data");
}

/// Gives our word for it, if it is one of `augment.transforms`.
std::string read_training_transform(Translation& config, const Module& step) {
  Ledger& ledger = config.ledger;
  const auto is = [&](std::initializer_list<const char*> names) {
    return std::ranges::count(names, step.name) != 0;
  };
  if (is({"Mixup", "MixupImage"})) return read_mixup(config, step) ? "mixup" : "";
  if (is({"RandomDistort", "ColorDistort"})) {
    // The static graphs have another transform of the first name.
    if (config.legacy && is({"RandomDistort"})) refuse_transform(ledger, step, "ColorDistort");
    read_distortion(config, step);
    return "distort";
  }
  if (is({"RandomExpand"})) {
    read_expansion(ledger, step);
    return "expand";
  }
  if (is({"RandomCrop"})) {
    read_crop(ledger, step);
    return "crop";
  }
  if (is({"RandomFlip", "RandomFlipImage"})) {
    ledger.copy(step / "prob", "augment.flip");
    ledger.take(step / "is_normalized");
    return "flip";
  }
  if (resizes(step)) {
    read_sizes(ledger, step);
  } else if (is({"PadBox"})) {
    ledger.no_effect(step / "num_max_boxes", "labels are padded to as many boxes as the data has");
  } else if (is({"Gt2YoloTarget"})) {
    read_targets(config, step);
  } else {
    refuse_transform(ledger, step,
                     "mixup, colour distortion, expansion, cropping, flipping and resizing");
  }
  return "";
}

Normalization read_training(Translation& config) {
  Ledger& ledger = config.ledger;
  Normalization normalization;
  std::vector<std::string> ours;
  bool lists_mixup = false;
  const std::vector<Module> steps = transforms_of(ledger, "TrainReader");
  Index resizes_to_come = std::ranges::count_if(steps, resizes);
  for (const Module& step : steps) {
    if (read_shared(config, step, normalization)) continue;
    if (resizes(step) && --resizes_to_come > 0) {
      ledger.no_effect(step.section, "an image is resized once, to the size that is listed last");
      continue;
    }
    lists_mixup = lists_mixup || step.name.starts_with("Mixup");
    if (std::string word = read_training_transform(config, step); !word.empty()) {
      ours.push_back(std::move(word));
    }
  }
  ledger.set("augment.transforms", ours, "TrainReader.sample_transforms");
  if (!lists_mixup) ledger.no_effect("TrainReader.mixup_epoch", "no transform mixes images");
  ledger.require("TrainReader.cutmix_epoch", {"-1"});
  ledger.require("TrainReader.mosaic_epoch", {"-1"});
  ledger.require("TrainReader.class_aware_sampling", {"false"});
  ledger.require("TrainReader.shuffle", {"true"}, "Training always shuffles.");
  return normalization;
}

Normalization read_evaluation(Translation& config) {
  Ledger& ledger = config.ledger;
  Normalization normalization;
  for (const Module& step : transforms_of(ledger, "EvalReader")) {
    if (read_shared(config, step, normalization)) continue;
    if (step.name == "Resize" || step.name == "ResizeImage") {
      require_stretching(ledger, step);
      ledger.set("image.size", size_at(ledger, step / "target_size"), step / "target_size");
      ledger.set("image.interpolation", filter_of(ledger, step / "interp", "1"), step / "interp");
    } else if (step.name == "PadBox") {
      ledger.no_effect(step.section, "evaluation scores every image and box once");
    } else {
      refuse_transform(ledger, step, "only resizing and normalising in evaluation");
    }
  }
  config.no_effect("EvalReader", {"batch_size", "shuffle", "drop_last", "drop_empty"},
                   "evaluation scores every image and box once");
  return normalization;
}

}  // namespace

void translate_readers(Translation& config) {
  Ledger& ledger = config.ledger;
  const Normalization training = read_training(config);
  const Normalization evaluation = read_evaluation(config);
  if (ledger.has("EvalReader.sample_transforms") &&
      (training.mean != evaluation.mean || training.deviation != evaluation.deviation)) {
    ledger.refuse(evaluation.from.empty() ? training.from : evaluation.from,
                  "TrainReader and EvalReader must normalise alike.");
  }
  ledger.set("image.mean", training.mean, training.from);
  ledger.set("image.std", training.deviation, training.from);

  const char* threads = "the loader's threads follow --threads, and need no buffers";
  ledger.no_effect("worker_num", threads);
  for (const char* reader : {"TrainReader", "EvalReader"}) {
    config.no_effect(
        reader, {"worker_num", "bufsize", "memsize", "use_process", "use_shared_memory"}, threads);
    config.no_effect(reader, {"inputs_def", "collate_batch"}, "the inputs follow from the model");
  }
  ledger.no_effect("TrainReader.drop_last", "a batch runs on into the next epoch");
  if (!config.legacy) ledger.no_effect("TrainReader.drop_empty", "allow_empty decides");
  config.no_effect("", {"TestReader", "TestDataset"}, "new images are treated as in evaluation");
}

}  // namespace lockstep::tasks::detect::paddle
