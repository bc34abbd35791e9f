// The configs of PytorchOCR's dev branch. Some of them are still PaddleOCR's.

#include <algorithm>

#include <fmt/core.h>

#include "lockstep/base/error.hpp"

#include "tasks/text/pytorchocr/sections.hpp"

namespace lockstep::tasks::text {
namespace {

namespace fs = std::filesystem;
using config::Ledger;

std::vector<Transform> transforms_at(const Ledger& ledger, const std::string& list) {
  std::vector<Transform> transforms;
  for (const std::string& item : ledger.children(list)) {
    for (const std::string& path : ledger.children(item)) {
      transforms.push_back({path.substr(item.size() + 1), path, path});
    }
  }
  return transforms;
}

/// [start, period], or the period alone.
void read_period(Ledger& ledger, const std::string& path, const std::string& key) {
  const std::vector<Index> numbers = ledger.integers(path);
  if (numbers.empty()) return;
  ledger.set(key, numbers.back(), path);
  if (numbers.size() == 1 || numbers.front() == 0) return;
  ledger.note(
      fmt::format("{} starts at {}, but evaluation starts with training.", path, numbers.front()));
}

void read_run(Ledger& ledger) {
  ledger.copy("Global.epoch_num", "epochs");
  ledger.copy("Global.seed", "seed");
  ledger.copy("Global.save_epoch_step", "checkpoint_every_epochs");
  if (ledger.has("Global.eval_epoch_step")) {
    read_period(ledger, "Global.eval_epoch_step", "eval_every_epochs");
    ledger.no_effect("Global.eval_batch_step", "eval_epoch_step decides");
  } else {
    read_period(ledger, "Global.eval_batch_step", "eval_every");
  }
  const auto without_effect = [&](std::initializer_list<const char*> keys, const char* reason) {
    for (const char* key : keys) ledger.no_effect(std::string("Global.") + key, reason);
  };
  without_effect({"device", "use_gpu", "use_xpu", "use_mlu", "use_npu", "distributed"},
                 "use --device and mpirun");
  without_effect({"log_smooth_window", "print_batch_step", "cal_metric_during_train",
                  "use_visualdl", "use_tensorboard", "debug"},
                 "every step is in results.h5");
  without_effect({"save_inference_dir", "infer_img", "save_res_path"}, "only inference uses it");
  without_effect({"use_amp"}, "the key `precision` decides");
  ledger.no_effect("Export", "only inference uses it");
}

void read_model(Ledger& ledger) {
  ledger.require("Architecture.model_type", {"det"}, "Lockstep detects text, and reads none.");
  ledger.require("Architecture.algorithm", {"DB"}, "Lockstep trains DBNet alone.");
  if (ledger.has("Architecture.Models")) {
    ledger.refuse("Architecture.name", "Train the student by its own config.");
  }
  if (ledger.take("Architecture.Transform") != nullptr) {
    ledger.refuse("Architecture.Transform", "Leave it empty.");
  }
  ledger.require("Architecture.Neck.name", {"DBFPN"});
  ledger.require("Architecture.Neck.use_asf", {"false"});
  ledger.require("Architecture.Head.name", {"DBHead"});
  read_backbone(ledger, "Architecture.Backbone", "name", /*disables_excitation=*/false);
  ledger.copy("Architecture.Neck.out_channels", "model.fpn_channels");
  ledger.copy("Architecture.Head.k", "loss.steepness");
  read_loss(ledger, "Loss", "name", "5");
  ledger.require("Metric.name", {"DetMetric"});
  ledger.require("Metric.main_indicator", {"hmean"});
  ledger.require("PostProcess.name", {"DBPostProcess"});
  ledger.require("PostProcess.score_mode", {"fast"});
  ledger.copy("PostProcess.thresh", "output.threshold");
  ledger.copy("PostProcess.box_thresh", "output.min_score");
  ledger.copy("PostProcess.unclip_ratio", "output.unclip", "2");
  ledger.no_effect("PostProcess.max_candidates", "every outline is examined");
  ledger.copy("PostProcess.use_dilation", "output.dilate");
  const std::string type = "PostProcess.box_type";
  ledger.set("output.shape", ledger.choice(type, "quad", {{"quad", "boxes"}, {"poly", "polygons"}}),
             type);
}

void read_paddle_optimizer(Ledger& ledger) {
  ledger.copy("Optimizer.lr.learning_rate", "optimizer.lr");
  ledger.copy("Optimizer.lr.warmup_epoch", "schedule.warmup_epochs");
  const std::string name = "Optimizer.lr.name";
  ledger.set("schedule.kind",
             ledger.choice(name, "Const", {{"Const", "constant"}, {"Cosine", "cosine"}}), name);
  ledger.set(
      "optimizer.betas",
      std::vector{ledger.number("Optimizer.beta1", 0.9), ledger.number("Optimizer.beta2", 0.999)},
      "Optimizer.beta1");
  ledger.require("Optimizer.regularizer.name", {"L2"});
  ledger.copy("Optimizer.regularizer.factor", "optimizer.weight_decay");
}

void read_schedule(Ledger& ledger) {
  read_optimizer(ledger, "Optimizer", "name");
  ledger.set("schedule.form", "successive");
  if (!ledger.children("Optimizer.lr").empty()) return read_paddle_optimizer(ledger);
  ledger.copy("Optimizer.lr", "optimizer.lr");
  const std::string name = "LRScheduler.name";
  const std::string kind = ledger.choice(name, "ConstLR",
                                         {{"ConstLR", "constant"},
                                          {"CosineAnnealingLR", "cosine"},
                                          {"LinearLR", "linear"},
                                          {"PolynomialLR", "polynomial"},
                                          {"MultiStepLR", "step"}});
  ledger.set("schedule.kind", kind == "linear" ? "polynomial" : kind, name);
  // MultiStepLR counts its warm-up in steps, whatever the key's name says.
  ledger.copy("LRScheduler.warmup_epoch",
              kind == "step" ? "schedule.warmup_steps" : "schedule.warmup_epochs");
  if (kind == "linear") ledger.set("schedule.power", 1, name);
  if (kind == "polynomial") {
    ledger.copy("LRScheduler.power", "schedule.power", "1");
    ledger.copy("LRScheduler.lr_end", "schedule.final_lr", "1e-7");
  }
  if (kind == "step") {
    ledger.copy("LRScheduler.milestones", "schedule.milestones");
    ledger.copy("LRScheduler.gamma", "schedule.gamma");
  }
}

/// PaddleOCR leaves the extension out.
fs::path weights_file(const ConfigFile& file, const std::string& written) {
  for (const char* extension : {"", ".pth", ".pdparams"}) {
    fs::path path = file.locate(written + extension);
    if (std::error_code ignored; fs::is_regular_file(path, ignored)) return path;
  }
  return {};
}

void read_weights(Ledger& ledger, const ConfigFile& file, const ImportRequest& request) {
  const std::string pretrained = ledger.text("Global.pretrained_model", "");
  const std::string checkpoint = ledger.text("Global.checkpoints", "");
  if (request.sets("model.weights")) return;
  const std::string key = checkpoint.empty() ? "Global.pretrained_model" : "Global.checkpoints";
  const std::string& written = checkpoint.empty() ? pretrained : checkpoint;
  if (written.empty()) return;
  if (!checkpoint.empty())
    ledger.note(key + " gives its weights, but not its optimiser or its epoch.");
  const fs::path found = weights_file(file, written);
  if (!found.empty()) return ledger.set("model.weights", found.string(), key);
  if (checkpoint.empty() && !request.training) {
    return ledger.note(fmt::format("There is no {}, which training would need.", written));
  }
  throw BadInput(
      "{}: there is no file {}. Put it there, or name other weights with --set "
      "model.weights=FILE; `none` starts from random ones.",
      ledger.origin(key), written);
}

void read_split(Ledger& ledger, const ConfigFile& file, const std::string& at,
                const std::string& split, const fs::path& folder) {
  ledger.require(at + ".dataset.name", {"SimpleDataSet"});
  ledger.require(at + ".dataset.ratio_list", {"1"}, "Lockstep uses every image of a list.");
  for (const char* key : {".num_workers", ".use_shared_memory", ".pin_memory", ".drop_last"}) {
    ledger.no_effect(at + ".loader" + key, "Lockstep has a loader of its own");
  }
  const std::string key = at + ".dataset.label_file_list";
  const std::vector<std::string> lists = ledger.texts(key);
  if (lists.size() != 1) ledger.refuse(key, "Name one file: `cat` joins several.");
  set_relative(ledger, "data." + split + "_annotations", file.locate(lists.front()), folder, key);
  const std::string images = at + ".dataset.data_dir";
  set_relative(ledger, "data." + split + "_images", file.locate(ledger.text(images, ".")), folder,
               images);
}

/// Gives the dataset's folder.
fs::path read_data(Ledger& ledger, const ConfigFile& file) {
  fs::path folder = file.locate(ledger.text("Train.dataset.data_dir", "."));
  read_split(ledger, file, "Train", "train", folder);
  read_split(ledger, file, "Eval", "val", folder);
  ledger.require("Train.loader.shuffle", {"true"});
  ledger.copy("Train.loader.batch_size_per_card", "batch");
  ledger.note(
      "batch_size_per_card is taken as the global batch. To train as on N cards, set `batch` to N "
      "times it.");
  for (const char* key : {"Eval.loader.batch_size_per_card", "Eval.loader.shuffle"}) {
    ledger.no_effect(key, "images of equal size are evaluated together, to the same result");
  }
  const std::vector<Transform> training = transforms_at(ledger, "Train.dataset.transforms");
  read_training_transforms(ledger, training, "Train.dataset.transforms");
  read_evaluation_transforms(ledger, transforms_at(ledger, "Eval.dataset.transforms"), training);
  return folder;
}

}  // namespace

Imported translate_yaml(const ConfigFile& file, const ImportRequest& request) {
  Ledger ledger(file.document, file.path.string(), request.overrides);
  read_model(ledger);
  read_run(ledger);
  read_schedule(ledger);
  read_weights(ledger, file, request);
  const fs::path data = read_data(ledger, file);
  const fs::path out = config::written_path(ledger.text("Global.output_dir", ""));
  auto [settings, notes] = ledger.close(request.our_keys);
  return {std::move(settings), std::move(notes), data, out};
}

}  // namespace lockstep::tasks::text
