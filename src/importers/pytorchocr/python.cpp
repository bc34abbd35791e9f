// The configs of PytorchOCR's master branch.

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"

#include "importers/pytorchocr/python_config.hpp"
#include "importers/pytorchocr/sections.hpp"

namespace lockstep::importers::pytorchocr {
namespace {

namespace fs = std::filesystem;
using config::ConfigTranslator;

std::vector<Transform> python_transforms_at(ConfigTranslator& translator, const std::string& list) {
  std::vector<Transform> transforms;
  for (const std::string& item : translator.children(list)) {
    transforms.push_back({translator.text(item + ".type", ""), item + ".type", item + ".args"});
  }
  return transforms;
}

void read_python_run(ConfigTranslator& translator) {
  translator.take("exp_name");
  translator.copy("SEED", "seed");
  translator.copy("train_options.epochs", "epochs");
  translator.copy("train_options.val_interval", "eval_every_epochs");
  translator.copy("train_options.ckpt_save_epoch", "checkpoint_every_epochs");
  translator.no_effect("train_options.ckpt_save_type", "the last and the best checkpoint are kept");
  translator.no_effect("train_options.device", "use --device");
  translator.no_effect("train_options.print_interval", "every step is in results.h5");
  translator.no_effect(
      "train_options.fine_tune_stage",
      "PytorchOCR trains every stage too; set freeze.layers to keep some as they are");
  translator.no_effect("train_options.third_party_name",
                       "weights are recognised by their contents");
  read_optimizer(translator, "optimizer", "type");
  translator.copy("optimizer.lr", "optimizer.lr");
  // PytorchOCR's training script has no other schedule.
  translator.set("schedule.kind", "polynomial");
  translator.set("schedule.form", "successive");
  translator.set("schedule.power", 0.9);
  translator.set("schedule.delay_steps", 0);
  translator.set("schedule.warmup_epochs", 3);
  translator.set("schedule.warmup_factor", 1.0 / 3);
}

void read_python_model(ConfigTranslator& translator) {
  translator.require("model.type", {"DetModel"}, "Lockstep trains DBNet alone.");
  translator.require("model.head.type", {"DBHead"}, "Lockstep trains DBNet alone.");
  translator.require("model.neck.type", {"DB_fpn"});
  translator.require("model.in_channels", {"3"});
  read_backbone(translator, "model.backbone", "type", /*disables_excitation=*/true);
  translator.copy("model.neck.out_channels", "model.fpn_channels");
  translator.copy("model.head.k", "loss.steepness");
  read_loss(translator, "loss", "type", "1");
  translator.require("loss.reduction", {"mean"});
  translator.require("post_process.type", {"DBPostProcess"});
  translator.copy("post_process.thresh", "output.threshold", "0.6");
  translator.copy("post_process.box_thresh", "output.min_score", "0.6");
  translator.copy("post_process.unclip_ratio", "output.unclip");
  translator.no_effect("post_process.max_candidates", "every outline is examined");
  translator.copy("post_process.use_dilation", "output.dilate");
}

/// The path at which PytorchOCR looks for the backbone's ImageNet weights.
std::string imagenet_weights(ConfigTranslator& translator) {
  if (translator.text("model.backbone.type", "") != "MobileNetV3") {
    return fmt::format("weights/resnet{}_vd.pth", translator.integer("model.backbone.layers", 50));
  }
  std::string scale = translator.text("model.backbone.scale", "0.5");
  std::ranges::replace(scale, '.', '_');
  return fmt::format("weights/MobileNetV3_{}_x{}.pth",
                     translator.text("model.backbone.model_name", "large"), scale);
}

void read_python_weights(ConfigTranslator& translator, const ConfigFile& file,
                         const ImportRequest& request) {
  const std::string resume = "train_options.resume_from";
  const std::string pretrained = "model.backbone.pretrained";
  const std::string checkpoint = translator.text(resume, "");
  const bool wants_imagenet = translator.flag(pretrained, true);
  if (request.sets("model.weights")) return;
  if (!checkpoint.empty()) {
    translator.note(resume + " gives its weights, but not its optimiser or its epoch.");
    return translator.set("model.weights", file.locate(checkpoint).string(), resume);
  }
  if (!wants_imagenet || request.evaluating) return;
  const fs::path weights = file.locate(imagenet_weights(translator));
  if (std::error_code ignored; fs::exists(weights, ignored)) {
    return translator.set("model.weights", weights.string(), pretrained);
  }
  if (!request.training) {
    return translator.note(
        fmt::format("There is no {}, which training would need.", weights.string()));
  }
  throw BadInput(
      "{}: there is no file {}. Put it there, or name other weights with --set model.weights, "
      "such as timm/resnet18d.ra2_in1k for 18 layers; `none` starts from random ones.",
      translator.origin(pretrained), weights.string());
}

/// Gives the dataset's folder.
fs::path read_python_data(ConfigTranslator& translator, const ConfigFile& file) {
  const std::string trained = "dataset.train.dataset";
  const std::string scored = "dataset.eval.dataset";
  for (const std::string split : {"dataset.train", "dataset.eval"}) {
    translator.require(split + ".dataset.type", {"JsonDataset"});
    translator.no_effect(split + ".dataset.filter_keys", "Lockstep arranges its own tensors");
    translator.no_effect(split + ".dataset.ignore_tags",
                         "as in PytorchOCR, \"illegibility\" decides");
    for (const char* key : {".type", ".num_workers", ".collate_fn", ".pin_memory", ".drop_last"}) {
      translator.no_effect(split + ".loader" + key, "Lockstep has a loader of its own");
    }
  }
  translator.copy("dataset.train.loader.batch_size", "batch");
  translator.require("dataset.train.loader.shuffle", {"true"});
  for (const char* key : {"dataset.eval.loader.batch_size", "dataset.eval.loader.shuffle"}) {
    translator.no_effect(key, "images of equal size are evaluated together, to the same result");
  }
  translator.copy(trained + ".mean", "image.mean");
  translator.copy(trained + ".std", "image.std");
  // "BRG" is how it is spelt there.
  const std::string mode = trained + ".img_mode";
  translator.set("image.channels",
                 translator.choice(mode, "RGB", {{"RGB", "rgb"}, {"BGR", "bgr"}, {"BRG", "bgr"}}),
                 mode);
  for (const char* key : {".mean", ".std", ".img_mode"}) {
    require_same(translator, scored + key, trained + key);
  }
  const std::vector<Transform> training =
      python_transforms_at(translator, trained + ".pre_processes");
  read_training_transforms(translator, training, trained + ".pre_processes");
  read_evaluation_transforms(translator,
                             python_transforms_at(translator, scored + ".pre_processes"), training);

  fs::path train = file.locate(translator.text(trained + ".file", "train.json"));
  const fs::path val = file.locate(translator.text(scored + ".file", "test.json"));
  const fs::path folder = train.parent_path();
  set_relative(translator, "data.train_annotations", train, folder, trained + ".file");
  set_relative(translator, "data.val_annotations", val, folder, scored + ".file");
  // If it is missing, the message should name the file.
  if (std::error_code ignored; !fs::exists(train, ignored)) return train;
  return folder.empty() ? "." : folder;
}

}  // namespace

Imported translate_python(const ConfigFile& file, const ImportRequest& request) {
  auto [document, skipped] = read_python_config(file.text, file.path.string());
  std::vector<config::Assignment> overrides = request.overrides;
  for (config::Assignment& assignment : overrides) {
    if (assignment.key.starts_with("config."))
      assignment.key.erase(0, assignment.key.find('.') + 1);
  }
  ConfigTranslator translator(std::move(document), file.path.string(), overrides);
  if (!skipped.empty()) {
    translator.note(fmt::format("These lines assign no plain value, and were not executed: {}.",
                                fmt::join(skipped, ", ")));
  }
  read_python_model(translator);
  read_python_run(translator);
  read_python_weights(translator, file, request);
  const fs::path data = read_python_data(translator, file);
  const fs::path out =
      config::written_path(translator.text("train_options.checkpoint_save_dir", ""));
  auto [settings, notes] = translator.close(request.our_keys);
  return {std::move(settings), std::move(notes), data, out};
}

}  // namespace lockstep::importers::pytorchocr
