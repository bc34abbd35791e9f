// The configs of PytorchOCR's master branch.

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"

#include "tasks/text/pytorchocr/python_config.hpp"
#include "tasks/text/pytorchocr/sections.hpp"

namespace lockstep::tasks::text {
namespace {

namespace fs = std::filesystem;
using config::Ledger;

std::vector<Transform> python_transforms_at(Ledger& ledger, const std::string& list) {
  std::vector<Transform> transforms;
  for (const std::string& item : ledger.children(list)) {
    transforms.push_back({ledger.text(item + ".type", ""), item + ".type", item + ".args"});
  }
  return transforms;
}

void read_python_run(Ledger& ledger) {
  ledger.take("exp_name");
  ledger.copy("SEED", "seed");
  ledger.copy("train_options.epochs", "epochs");
  ledger.copy("train_options.val_interval", "eval_every_epochs");
  ledger.copy("train_options.ckpt_save_epoch", "checkpoint_every_epochs");
  ledger.no_effect("train_options.ckpt_save_type", "the last and the best checkpoint are kept");
  ledger.no_effect("train_options.device", "use --device");
  ledger.no_effect("train_options.print_interval", "every step is in results.h5");
  ledger.no_effect("train_options.fine_tune_stage",
                   "PytorchOCR trains every stage too; set freeze.layers to keep some as they are");
  ledger.no_effect("train_options.third_party_name", "weights are recognised by their contents");
  read_optimizer(ledger, "optimizer", "type");
  ledger.copy("optimizer.lr", "optimizer.lr");
  // Its training script has no other schedule.
  ledger.set("schedule.kind", "polynomial");
  ledger.set("schedule.form", "successive");
  ledger.set("schedule.power", 0.9);
  ledger.set("schedule.delay_steps", 0);
  ledger.set("schedule.warmup_epochs", 3);
  ledger.set("schedule.warmup_factor", 1.0 / 3);
}

void read_python_model(Ledger& ledger) {
  ledger.require("model.type", {"DetModel"}, "Lockstep trains DBNet alone.");
  ledger.require("model.head.type", {"DBHead"}, "Lockstep trains DBNet alone.");
  ledger.require("model.neck.type", {"DB_fpn"});
  ledger.require("model.in_channels", {"3"});
  read_backbone(ledger, "model.backbone", "type", /*disables_excitation=*/true);
  ledger.copy("model.neck.out_channels", "model.fpn_channels");
  ledger.copy("model.head.k", "loss.steepness");
  read_loss(ledger, "loss", "type", "1");
  ledger.require("loss.reduction", {"mean"});
  ledger.require("post_process.type", {"DBPostProcess"});
  ledger.copy("post_process.thresh", "output.threshold", "0.6");
  ledger.copy("post_process.box_thresh", "output.min_score", "0.6");
  ledger.copy("post_process.unclip_ratio", "output.unclip");
  ledger.no_effect("post_process.max_candidates", "every outline is examined");
  ledger.copy("post_process.use_dilation", "output.dilate");
}

/// Where PytorchOCR looks for them.
std::string imagenet_weights(Ledger& ledger) {
  if (ledger.text("model.backbone.type", "") != "MobileNetV3") {
    return fmt::format("weights/resnet{}_vd.pth", ledger.integer("model.backbone.layers", 50));
  }
  std::string scale = ledger.text("model.backbone.scale", "0.5");
  std::ranges::replace(scale, '.', '_');
  return fmt::format("weights/MobileNetV3_{}_x{}.pth",
                     ledger.text("model.backbone.model_name", "large"), scale);
}

void read_python_weights(Ledger& ledger, const ConfigFile& file, const ImportRequest& request) {
  const std::string resume = "train_options.resume_from";
  const std::string pretrained = "model.backbone.pretrained";
  const std::string checkpoint = ledger.text(resume, "");
  const bool wants_imagenet = ledger.flag(pretrained, true);
  if (request.sets("model.weights")) return;
  if (!checkpoint.empty()) {
    ledger.note(resume + " gives its weights, but not its optimiser or its epoch.");
    return ledger.set("model.weights", file.locate(checkpoint).string(), resume);
  }
  if (!wants_imagenet || request.evaluating) return;
  const fs::path weights = file.locate(imagenet_weights(ledger));
  if (std::error_code ignored; fs::exists(weights, ignored)) {
    return ledger.set("model.weights", weights.string(), pretrained);
  }
  if (!request.training) {
    return ledger.note(fmt::format("There is no {}, which training would need.", weights.string()));
  }
  throw BadInput(
      "{}: there is no file {}. Put it there, or name other weights with --set model.weights, "
      "such as timm/resnet18d.ra2_in1k for 18 layers; `none` starts from random ones.",
      ledger.origin(pretrained), weights.string());
}

/// Gives the dataset's folder.
fs::path read_python_data(Ledger& ledger, const ConfigFile& file) {
  const std::string trained = "dataset.train.dataset";
  const std::string scored = "dataset.eval.dataset";
  for (const std::string split : {"dataset.train", "dataset.eval"}) {
    ledger.require(split + ".dataset.type", {"JsonDataset"});
    ledger.no_effect(split + ".dataset.filter_keys", "Lockstep arranges its own tensors");
    ledger.no_effect(split + ".dataset.ignore_tags", "as in PytorchOCR, \"illegibility\" decides");
    for (const char* key : {".type", ".num_workers", ".collate_fn", ".pin_memory", ".drop_last"}) {
      ledger.no_effect(split + ".loader" + key, "Lockstep has a loader of its own");
    }
  }
  ledger.copy("dataset.train.loader.batch_size", "batch");
  ledger.require("dataset.train.loader.shuffle", {"true"});
  for (const char* key : {"dataset.eval.loader.batch_size", "dataset.eval.loader.shuffle"}) {
    ledger.no_effect(key, "images of equal size are evaluated together, to the same result");
  }
  ledger.copy(trained + ".mean", "image.mean");
  ledger.copy(trained + ".std", "image.std");
  // "BRG" is how it is spelt there.
  const std::string mode = trained + ".img_mode";
  ledger.set("image.channels",
             ledger.choice(mode, "RGB", {{"RGB", "rgb"}, {"BGR", "bgr"}, {"BRG", "bgr"}}), mode);
  for (const char* key : {".mean", ".std", ".img_mode"}) {
    require_same(ledger, scored + key, trained + key);
  }
  const std::vector<Transform> training = python_transforms_at(ledger, trained + ".pre_processes");
  read_training_transforms(ledger, training, trained + ".pre_processes");
  read_evaluation_transforms(ledger, python_transforms_at(ledger, scored + ".pre_processes"),
                             training);

  fs::path train = file.locate(ledger.text(trained + ".file", "train.json"));
  const fs::path val = file.locate(ledger.text(scored + ".file", "test.json"));
  const fs::path folder = train.parent_path();
  set_relative(ledger, "data.train_annotations", train, folder, trained + ".file");
  set_relative(ledger, "data.val_annotations", val, folder, scored + ".file");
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
  Ledger ledger(std::move(document), file.path.string(), overrides);
  if (!skipped.empty()) {
    ledger.note(fmt::format("These lines assign no plain value, and were not executed: {}.",
                            fmt::join(skipped, ", ")));
  }
  read_python_model(ledger);
  read_python_run(ledger);
  read_python_weights(ledger, file, request);
  const fs::path data = read_python_data(ledger, file);
  const fs::path out = config::written_path(ledger.text("train_options.checkpoint_save_dir", ""));
  auto [settings, notes] = ledger.close(request.our_keys);
  return {std::move(settings), std::move(notes), data, out};
}

}  // namespace lockstep::tasks::text
