#include "importers/paddle/importer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "importers/paddle/translation.hpp"

namespace lockstep::importers::paddle {
namespace {

namespace fs = std::filesystem;
using config::ConfigTranslator;

/// Unless told otherwise, PaddleDetection trains on no image without objects.
void read_background(Translation& config, const Module& set) {
  ConfigTranslator& translator = config.translator;
  const std::string path = config.legacy ? "TrainReader.drop_empty" : set / "allow_empty";
  const bool allowed = config.legacy ? !translator.flag(path, true) : translator.flag(path, false);
  if (!allowed) translator.no_effect(set / "empty_ratio", "images without objects are left out");
  const double share = allowed ? translator.number(set / "empty_ratio", 1) : 0;
  translator.set("sampler.background", share < 0 || share > 1 ? 1 : share, path);
}

/// Returns the dataset's folder. For a split other than "train", `root` is the training set's.
fs::path read_dataset(Translation& config, const ConfigFile& file, const std::string& path,
                      const std::string& split, const fs::path& root) {
  ConfigTranslator& translator = config.translator;
  if (split == "train") read_background(config, {.section = path});
  if (!translator.has(path)) return root;
  const Module set = config.module(path, "COCODataSet", {"COCODataSet", "VOCDataSet"});
  const fs::path folder = file.locate(translator.text(set / "dataset_dir", "."));
  std::error_code ignored;
  const bool elsewhere = !root.empty() && folder != root && fs::exists(folder, ignored);
  const auto copy_path = [&](const char* argument, const std::string& key) {
    const fs::path written = config::written_path(translator.text(set / argument, ""));
    if (written.empty()) return;
    translator.set(key, (elsewhere ? fs::absolute(folder) / written : written).string(),
                   set / argument);
  };
  copy_path("anno_path", fmt::format("data.{}_annotations", split));
  copy_path("image_dir", fmt::format("data.{}_images", split));
  if (translator.flag(set / "use_default_label", false)) {
    translator.no_effect(set / "label_list", "classes come from the data");
  } else {
    copy_path("label_list", "data.class_list");
  }
  translator.require(set / "with_background", {"false"}, "YOLO has no class for the background.");
  translator.require(set / "sample_num", {"-1"});
  translator.require(set / "repeat", {"1"}, "Lengthen the schedule instead.");
  translator.no_effect(set / "data_fields", "the inputs follow from the model");
  if (split != "train") {
    config.no_effect(set.section, {"allow_empty", "empty_ratio"},
                     "evaluation scores every image and box once");
  }
  return folder;
}

fs::path read_data(Translation& config, const ConfigFile& file) {
  ConfigTranslator& translator = config.translator;
  fs::path root = read_dataset(config, file, config.legacy ? "TrainReader.dataset" : "TrainDataset",
                               "train", {});
  read_dataset(config, file, config.legacy ? "EvalReader.dataset" : "EvalDataset", "val", root);
  translator.no_effect("num_classes", "classes come from the data");
  if (translator.choice("metric", "COCO", {{"COCO", "coco"}, {"VOC", "voc"}}) == "voc") {
    translator.set("eval.metric",
                   translator.choice("map_type", "11point",
                                     {{"11point", "voc11"}, {"integral", "paddle_integral"}}),
                   "metric");
  } else {
    translator.no_effect("map_type", "the metric is COCO's");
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

void read_weights(ConfigTranslator& translator, const ConfigFile& file,
                  const ImportRequest& request) {
  const std::string path = request.evaluating ? "weights" : "pretrain_weights";
  translator.no_effect(
      request.evaluating ? "pretrain_weights" : "weights",
      request.evaluating ? "evaluation loads `weights`" : "only evaluation loads it");
  const std::string excluded = "finetune_exclude_pretrained_params";
  translator.require(excluded, {"[]", "['yolo_output']"});
  translator.no_effect(excluded, "a head of another shape always starts afresh");

  std::string source = translator.text(path, "");
  if (source.empty() || source == "None") return;
  if (source.find("://") == std::string::npos) {
    // PaddleDetection adds the extension itself.
    const fs::path with_extension = file.locate(source + ".pdparams");
    std::error_code ignored;
    source = fs::exists(with_extension, ignored) ? with_extension : file.locate(source);
  } else if (const std::string modern = modern_url(source); modern != source) {
    if (!request.sets("model.weights")) {
      translator.note(fmt::format("{}: Lockstep does not read this archive, and takes {} instead.",
                                  translator.origin(path), modern));
    }
    source = modern;
  }
  translator.set("model.weights", source, path);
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
  Translation config{.translator = {document, file.path.string(), request.overrides},
                     .legacy = document.find("max_iters") != nullptr ||
                               document.find("TrainReader.dataset") != nullptr};
  ConfigTranslator& translator = config.translator;
  translate_model(config);
  translate_readers(config);
  translate_training(config, request);
  read_weights(translator, file, request);
  read_runtime(config);
  Imported imported{
      .data = read_data(config, file),
      .out = config::written_path(translator.text("save_dir", "output")) / file.path.stem()};
  ConfigTranslator::Result result = translator.close(request.our_keys);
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

}  // namespace lockstep::importers::paddle
