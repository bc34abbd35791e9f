// The configs of PytorchOCR's dev branch. Some of them are still PaddleOCR's.

#include <algorithm>

#include <fmt/format.h>

#include "lockstep/base/error.hpp"

#include "importers/pytorchocr/sections.hpp"

namespace lockstep::importers::pytorchocr {
namespace {

namespace fs = std::filesystem;
using config::ConfigTranslator;

std::vector<Transform> transforms_at(const ConfigTranslator& translator, const std::string& list) {
  std::vector<Transform> transforms;
  for (const std::string& item : translator.children(list)) {
    for (const std::string& path : translator.children(item)) {
      transforms.push_back({path.substr(item.size() + 1), path, path});
    }
  }
  return transforms;
}

/// [start, period], or the period alone.
void read_period(ConfigTranslator& translator, const std::string& path, const std::string& key) {
  const std::vector<Index> numbers = translator.integers(path);
  if (numbers.empty()) return;
  translator.set(key, numbers.back(), path);
  if (numbers.size() == 1 || numbers.front() == 0) return;
  translator.note(
      fmt::format("{} starts at {}, but evaluation starts with training.", path, numbers.front()));
}

void read_run(ConfigTranslator& translator) {
  translator.copy("Global.epoch_num", "epochs");
  translator.copy("Global.seed", "seed");
  translator.copy("Global.save_epoch_step", "checkpoint_every_epochs");
  if (translator.has("Global.eval_epoch_step")) {
    read_period(translator, "Global.eval_epoch_step", "eval_every_epochs");
    translator.no_effect("Global.eval_batch_step", "eval_epoch_step decides");
  } else {
    read_period(translator, "Global.eval_batch_step", "eval_every");
  }
  const auto without_effect = [&](std::initializer_list<const char*> keys, const char* reason) {
    for (const char* key : keys) translator.no_effect(std::string("Global.") + key, reason);
  };
  without_effect({"device", "use_gpu", "use_xpu", "use_mlu", "use_npu", "distributed"},
                 "use --device and mpirun");
  without_effect({"log_smooth_window", "print_batch_step", "cal_metric_during_train",
                  "use_visualdl", "use_tensorboard", "debug"},
                 "every step is in results.h5");
  without_effect({"save_inference_dir", "infer_img", "save_res_path"}, "only inference uses it");
  without_effect({"use_amp"}, "the key `precision` decides");
  translator.no_effect("Export", "only inference uses it");
}

void read_model(ConfigTranslator& translator) {
  translator.require("Architecture.model_type", {"det"}, "Lockstep detects text, and reads none.");
  translator.require("Architecture.algorithm", {"DB"}, "Lockstep trains DBNet alone.");
  if (translator.has("Architecture.Models")) {
    translator.refuse("Architecture.name", "Train the student by its own config.");
  }
  if (translator.take("Architecture.Transform") != nullptr) {
    translator.refuse("Architecture.Transform", "Leave it empty.");
  }
  translator.require("Architecture.Neck.name", {"DBFPN"});
  translator.require("Architecture.Neck.use_asf", {"false"});
  translator.require("Architecture.Head.name", {"DBHead"});
  read_backbone(translator, "Architecture.Backbone", "name", /*disables_excitation=*/false);
  translator.copy("Architecture.Neck.out_channels", "model.fpn_channels");
  translator.copy("Architecture.Head.k", "loss.steepness");
  read_loss(translator, "Loss", "name", "5");
  translator.require("Metric.name", {"DetMetric"});
  translator.require("Metric.main_indicator", {"hmean"});
  translator.require("PostProcess.name", {"DBPostProcess"});
  translator.require("PostProcess.score_mode", {"fast"});
  translator.copy("PostProcess.thresh", "output.threshold");
  translator.copy("PostProcess.box_thresh", "output.min_score");
  translator.copy("PostProcess.unclip_ratio", "output.unclip", "2");
  translator.no_effect("PostProcess.max_candidates", "every outline is examined");
  translator.copy("PostProcess.use_dilation", "output.dilate");
  const std::string type = "PostProcess.box_type";
  translator.set("output.shape",
                 translator.choice(type, "quad", {{"quad", "boxes"}, {"poly", "polygons"}}), type);
}

void read_paddle_optimizer(ConfigTranslator& translator) {
  translator.copy("Optimizer.lr.learning_rate", "optimizer.lr");
  translator.copy("Optimizer.lr.warmup_epoch", "schedule.warmup_epochs");
  const std::string name = "Optimizer.lr.name";
  translator.set("schedule.kind",
                 translator.choice(name, "Const", {{"Const", "constant"}, {"Cosine", "cosine"}}),
                 name);
  translator.set("optimizer.betas",
                 std::vector{translator.number("Optimizer.beta1", 0.9),
                             translator.number("Optimizer.beta2", 0.999)},
                 "Optimizer.beta1");
  translator.require("Optimizer.regularizer.name", {"L2"});
  translator.copy("Optimizer.regularizer.factor", "optimizer.weight_decay");
}

void read_schedule(ConfigTranslator& translator) {
  read_optimizer(translator, "Optimizer", "name");
  translator.set("schedule.form", "successive");
  if (!translator.children("Optimizer.lr").empty()) return read_paddle_optimizer(translator);
  translator.copy("Optimizer.lr", "optimizer.lr");
  const std::string name = "LRScheduler.name";
  const std::string kind = translator.choice(name, "ConstLR",
                                             {{"ConstLR", "constant"},
                                              {"CosineAnnealingLR", "cosine"},
                                              {"LinearLR", "linear"},
                                              {"PolynomialLR", "polynomial"},
                                              {"MultiStepLR", "step"}});
  translator.set("schedule.kind", kind == "linear" ? "polynomial" : kind, name);
  // MultiStepLR counts its warm-up in steps, whatever the key's name says.
  translator.copy("LRScheduler.warmup_epoch",
                  kind == "step" ? "schedule.warmup_steps" : "schedule.warmup_epochs");
  if (kind == "linear") translator.set("schedule.power", 1, name);
  if (kind == "polynomial") {
    translator.copy("LRScheduler.power", "schedule.power", "1");
    translator.copy("LRScheduler.lr_end", "schedule.final_lr", "1e-7");
  }
  if (kind == "step") {
    translator.copy("LRScheduler.milestones", "schedule.milestones");
    translator.copy("LRScheduler.gamma", "schedule.gamma");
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

void read_weights(ConfigTranslator& translator, const ConfigFile& file,
                  const ImportRequest& request) {
  const std::string pretrained = translator.text("Global.pretrained_model", "");
  const std::string checkpoint = translator.text("Global.checkpoints", "");
  if (request.sets("model.weights")) return;
  const std::string key = checkpoint.empty() ? "Global.pretrained_model" : "Global.checkpoints";
  const std::string& written = checkpoint.empty() ? pretrained : checkpoint;
  if (written.empty()) return;
  if (!checkpoint.empty())
    translator.note(key + " gives its weights, but not its optimiser or its epoch.");
  const fs::path found = weights_file(file, written);
  if (!found.empty()) return translator.set("model.weights", found.string(), key);
  if (checkpoint.empty() && !request.training) {
    return translator.note(fmt::format("There is no {}, which training would need.", written));
  }
  throw BadInput(
      "{}: there is no file {}. Put it there, or name other weights with --set "
      "model.weights=FILE; `none` starts from random ones.",
      translator.origin(key), written);
}

void read_split(ConfigTranslator& translator, const ConfigFile& file, const std::string& at,
                const std::string& split, const fs::path& folder) {
  translator.require(at + ".dataset.name", {"SimpleDataSet"});
  translator.require(at + ".dataset.ratio_list", {"1"}, "Lockstep uses every image of a list.");
  for (const char* key : {".num_workers", ".use_shared_memory", ".pin_memory", ".drop_last"}) {
    translator.no_effect(at + ".loader" + key, "Lockstep has a loader of its own");
  }
  const std::string key = at + ".dataset.label_file_list";
  const std::vector<std::string> lists = translator.texts(key);
  if (lists.size() != 1) translator.refuse(key, "Name one file: `cat` joins several.");
  set_relative(translator, "data." + split + "_annotations", file.locate(lists.front()), folder,
               key);
  const std::string images = at + ".dataset.data_dir";
  set_relative(translator, "data." + split + "_images", file.locate(translator.text(images, ".")),
               folder, images);
}

/// Gives the dataset's folder.
fs::path read_data(ConfigTranslator& translator, const ConfigFile& file) {
  fs::path folder = file.locate(translator.text("Train.dataset.data_dir", "."));
  read_split(translator, file, "Train", "train", folder);
  read_split(translator, file, "Eval", "val", folder);
  translator.require("Train.loader.shuffle", {"true"});
  translator.copy("Train.loader.batch_size_per_card", "batch");
  translator.note(
      "batch_size_per_card is taken as the global batch. To train as on N cards, set `batch` to N "
      "times it.");
  for (const char* key : {"Eval.loader.batch_size_per_card", "Eval.loader.shuffle"}) {
    translator.no_effect(key, "images of equal size are evaluated together, to the same result");
  }
  const std::vector<Transform> training = transforms_at(translator, "Train.dataset.transforms");
  read_training_transforms(translator, training, "Train.dataset.transforms");
  read_evaluation_transforms(translator, transforms_at(translator, "Eval.dataset.transforms"),
                             training);
  return folder;
}

}  // namespace

Imported translate_yaml(const ConfigFile& file, const ImportRequest& request) {
  ConfigTranslator translator(file.document, file.path.string(), request.overrides);
  read_model(translator);
  read_run(translator);
  read_schedule(translator);
  read_weights(translator, file, request);
  const fs::path data = read_data(translator, file);
  const fs::path out = config::written_path(translator.text("Global.output_dir", ""));
  auto [settings, notes] = translator.close(request.our_keys);
  return {std::move(settings), std::move(notes), data, out};
}

}  // namespace lockstep::importers::pytorchocr
