#include "tasks/detect/paddle/importer.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tasks/detect/paddle/translation.hpp"

namespace lockstep::tasks::detect::paddle {
namespace {

namespace fs = std::filesystem;
using config::Ledger;

/// Unless told otherwise, PaddleDetection trains on no image without objects.
void read_background(Translation& config, const Module& set) {
  Ledger& ledger = config.ledger;
  const std::string path = config.legacy ? "TrainReader.drop_empty" : set / "allow_empty";
  const bool allowed = config.legacy ? !ledger.flag(path, true) : ledger.flag(path, false);
  if (!allowed) ledger.no_effect(set / "empty_ratio", "images without objects are left out");
  const double share = allowed ? ledger.number(set / "empty_ratio", 1) : 0;
  ledger.set("sampler.background", share < 0 || share > 1 ? 1 : share, path);
}

/// Gives its folder. `root` is that of the training set, if this is not it.
fs::path read_dataset(Translation& config, const ConfigFile& file, const std::string& path,
                      const std::string& split, const fs::path& root) {
  Ledger& ledger = config.ledger;
  if (split == "train") read_background(config, {.section = path});
  if (!ledger.has(path)) return root;
  const Module set = config.module(path, "COCODataSet", {"COCODataSet", "VOCDataSet"});
  const fs::path folder = file.locate(ledger.text(set / "dataset_dir", "."));
  std::error_code ignored;
  const bool elsewhere = !root.empty() && folder != root && fs::exists(folder, ignored);
  const auto copy_path = [&](const char* argument, const std::string& key) {
    const fs::path written = config::written_path(ledger.text(set / argument, ""));
    if (written.empty()) return;
    ledger.set(key, (elsewhere ? fs::absolute(folder) / written : written).string(),
               set / argument);
  };
  copy_path("anno_path", fmt::format("data.{}_annotations", split));
  copy_path("image_dir", fmt::format("data.{}_images", split));
  if (ledger.flag(set / "use_default_label", false)) {
    ledger.no_effect(set / "label_list", "classes come from the data");
  } else {
    copy_path("label_list", "data.class_list");
  }
  ledger.require(set / "with_background", {"false"}, "YOLO has no class for the background.");
  ledger.require(set / "sample_num", {"-1"});
  ledger.require(set / "repeat", {"1"}, "Lengthen the schedule instead.");
  ledger.no_effect(set / "data_fields", "the inputs follow from the model");
  if (split != "train") {
    config.no_effect(set.section, {"allow_empty", "empty_ratio"},
                     "evaluation scores every image and box once");
  }
  return folder;
}

fs::path read_data(Translation& config, const ConfigFile& file) {
  Ledger& ledger = config.ledger;
  fs::path root = read_dataset(config, file, config.legacy ? "TrainReader.dataset" : "TrainDataset",
                               "train", {});
  read_dataset(config, file, config.legacy ? "EvalReader.dataset" : "EvalDataset", "val", root);
  ledger.no_effect("num_classes", "classes come from the data");
  if (ledger.choice("metric", "COCO", {{"COCO", "coco"}, {"VOC", "voc"}}) == "voc") {
    ledger.set("eval.metric",
               ledger.choice("map_type", "11point",
                             {{"11point", "voc11"}, {"integral", "paddle_integral"}}),
               "metric");
  } else {
    ledger.no_effect("map_type", "the metric is COCO's");
  }
  return root;
}

/// The static graphs' backbones are archives of raw tensors. PaddleDetection has since published
/// them as .pdparams, under the same names.
std::string modern_url(const std::string& url) {
  constexpr std::string_view kOld = "https://paddle-imagenet-models-name.bj.bcebos.com/";
  constexpr std::string_view kArchive = ".tar";
  if (!url.starts_with(kOld) || !url.ends_with(kArchive)) return url;
  return fmt::format("https://paddledet.bj.bcebos.com/models/pretrained/{}.pdparams",
                     url.substr(kOld.size(), url.size() - kOld.size() - kArchive.size()));
}

void read_weights(Ledger& ledger, const ConfigFile& file, const ImportRequest& request) {
  const std::string path = request.evaluating ? "weights" : "pretrain_weights";
  ledger.no_effect(request.evaluating ? "pretrain_weights" : "weights",
                   request.evaluating ? "evaluation loads `weights`" : "only evaluation loads it");
  const std::string excluded = "finetune_exclude_pretrained_params";
  ledger.require(excluded, {"[]", "['yolo_output']"});
  ledger.no_effect(excluded, "a head of another shape always starts afresh");

  std::string source = ledger.text(path, "");
  if (source.empty() || source == "None") return;
  if (source.find("://") == std::string::npos) {
    // PaddleDetection adds the extension itself.
    const fs::path with_extension = file.locate(source + ".pdparams");
    std::error_code ignored;
    source = fs::exists(with_extension, ignored) ? with_extension : file.locate(source);
  } else if (const std::string modern = modern_url(source); modern != source) {
    if (!request.sets("model.weights")) {
      ledger.note(fmt::format("{}: Lockstep does not read this archive, and takes {} instead.",
                              ledger.origin(path), modern));
    }
    source = modern;
  }
  ledger.set("model.weights", source, path);
}

void read_runtime(Translation& config) {
  config.no_effect("", {"use_gpu", "use_xpu", "use_mlu", "use_npu"}, "--device chooses the device");
  config.no_effect("",
                   {"log_iter", "log_smooth_window", "print_flops", "print_params", "classwise"},
                   "Lockstep has its own log");
  config.no_effect("", {"amp", "amp_level", "master_grad", "find_unused_parameters"},
                   "`precision` sets the activations' type, and gradients are always fp32");
  config.no_effect("", {"export", "save_prediction_only"},
                   "only PaddleDetection's tools read that");
}

Imported translate(const ConfigFile& file, const ImportRequest& request) {
  const config::Node& document = file.document;
  Translation config{.ledger = {document, file.path.string(), request.overrides},
                     .legacy = document.find("max_iters") != nullptr ||
                               document.find("TrainReader.dataset") != nullptr};
  Ledger& ledger = config.ledger;
  translate_model(config);
  translate_readers(config);
  translate_training(config, request);
  read_weights(ledger, file, request);
  read_runtime(config);
  Imported imported{
      .data = read_data(config, file),
      .out = config::written_path(ledger.text("save_dir", "output")) / file.path.stem()};
  Ledger::Result result = ledger.close(request.our_keys);
  imported.settings = std::move(result.settings);
  imported.notes = std::move(result.notes);
  return imported;
}

bool recognises(const ConfigFile& file) {
  const config::Node* architecture = file.document.find("architecture");
  return architecture != nullptr && architecture->is_scalar();
}

}  // namespace

Importer importer() {
  return {.peer = "PaddleDetection",
          .task = "detect",
          .recognises = recognises,
          .translate = translate};
}

}  // namespace lockstep::tasks::detect::paddle
