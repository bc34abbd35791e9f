// The backbone, neck, head, loss and post-processing.

#include <algorithm>
#include <functional>
#include <map>

#include <fmt/format.h>

#include "lockstep/tasks/detect/ppyolo/norm_modules.hpp"

#include "importers/paddle/translation.hpp"

namespace lockstep::importers::paddle {
namespace {

using config::ConfigTranslator;
using Strings = std::vector<std::string>;

constexpr Index kLastStage = 5;

/// `stride_of` says which stride each number of the list at `path` stands for.
std::vector<Index> read_strides(ConfigTranslator& translator, const std::string& path,
                                const std::vector<Index>& fallback,
                                const std::map<Index, Index>& stride_of) {
  std::vector<Index> strides;
  for (const Index number : translator.integers(path, fallback)) {
    if (!stride_of.contains(number)) {
      translator.refuse(path, "Lockstep detects on the last block at each of the strides 4 to 32.");
    }
    strides.push_back(stride_of.at(number));
  }
  std::ranges::sort(strides, std::greater());
  return strides;
}

void read_norms(Translation& config, const Module& module) {
  ConfigTranslator& translator = config.translator;
  translator.require(module / "norm_type", {"bn", "sync_bn"});
  translator.require(module / "norm_decay", {"0"},
                     "Use --set optimizer.norm_decay, for all norms.");
  translator.require(module / "data_format", {"NCHW", "NHWC"});
}

void read_resnet(Translation& config, const Module& net) {
  ConfigTranslator& translator = config.translator;
  translator.choice(net / "variant", "b", {{"d", "d"}});
  translator.require(net / "depth", {"18", "34", "50", "101", "152"});
  config.backbone = fmt::format("resnet{}_vd", translator.integer(net / "depth", 50));
  translator.require(net / "groups", {"1"});
  translator.require(net / "base_width", {"64"});
  translator.require(net / "ch_in", {"64"});
  translator.require(net / "num_stages", {"4"});
  translator.require(net / "std_senet", {"false"});

  // Today's configs count the stages from 0, and the static graphs' from 2.
  const Index shift = config.legacy ? 0 : 2;
  std::map<Index, Index> stride_of;
  for (Index stage = 2; stage <= kLastStage; ++stage) stride_of[stage - shift] = Index{1} << stage;
  config.levels.strides =
      read_strides(translator, net / (config.legacy ? "feature_maps" : "return_idx"),
                   {2 - shift, 3 - shift, 4 - shift, 5 - shift}, stride_of);
  std::vector<Index> deformable;
  for (const Index stage : translator.integers(net / "dcn_v2_stages")) {
    if (stage >= 0) deformable.push_back(stage + shift);
  }
  translator.set("model.deformable", deformable, net / "dcn_v2_stages");

  Strings factors;
  const std::vector<double> rates = translator.numbers(net / "lr_mult_list");
  for (std::size_t i = 0; i < rates.size(); ++i) {
    if (rates[i] != 1) factors.push_back(fmt::format("backbone.res{}.={}", i + 2, rates[i]));
  }
  if (!factors.empty()) translator.set("optimizer.lr_factors", factors, net / "lr_mult_list");

  Strings frozen;
  const Index last = translator.integer(net / "freeze_at", 2 - shift) + shift;
  const bool stem_only = translator.flag(net / "freeze_stem_only", false);
  if (last >= 2) frozen.emplace_back("backbone.conv1.");
  for (Index stage = 2; stage <= std::min(last, kLastStage) && !stem_only; ++stage) {
    frozen.push_back(fmt::format("backbone.res{}.", stage));
  }
  if (translator.flag(net / "freeze_norm", true)) {
    std::ranges::move(tasks::detect::ppyolo::norm_modules(config.backbone),
                      std::back_inserter(frozen));
  }
  if (!frozen.empty()) translator.set("freeze.layers", frozen, net / "freeze_at");
}

void read_mobilenet(Translation& config, const Module& net) {
  ConfigTranslator& translator = config.translator;
  config.backbone =
      translator.choice(net / "model_name", config.legacy ? "small" : "large",
                        {{"large", "mobilenet_v3_large"}, {"small", "mobilenet_v3_small"}});
  translator.copy(net / "scale", "model.width");
  translator.require(net / "multiplier", {"1"});
  translator.require(net / "lr_mult_list", {"[1, 1, 1, 1, 1]"}, "Use --set optimizer.lr_factors.");
  translator.require(net / "with_extra_blocks", {"false"});
  translator.require(net / "extra_block_filters", {"[]"});

  std::map<Index, Index> stride_of{{2, 4}, {4, 8}, {9, 16}, {12, 32}};
  if (config.backbone.ends_with("large")) stride_of = {{4, 4}, {7, 8}, {13, 16}, {16, 32}};
  if (config.legacy) stride_of = {{1, 2}, {2, 4}, {3, 8}, {4, 16}, {6, 32}};
  config.levels.strides = read_strides(translator, net / "feature_maps", {-1}, stride_of);

  // This backbone sets its own decay, in place of the optimiser's.
  const Strings norms = tasks::detect::ppyolo::norm_modules(config.backbone);
  const double decay = translator.number(net / "conv_decay", 0);
  Strings decays{fmt::format("backbone.={}", decay)};
  for (const std::string& norm : decay == 0 ? Strings{} : norms) decays.push_back(norm + "=0");
  translator.set("optimizer.decays", decays, net / "conv_decay");
  if (translator.flag(net / "freeze_norm", false)) {
    translator.set("freeze.layers", norms, net / "freeze_norm");
  }
}

/// In the static graphs, `neck` is the head.
void read_neck(Translation& config, const Module& neck) {
  ConfigTranslator& translator = config.translator;
  config.neck = "fpn";
  if (neck.name == "PPYOLOPAN") config.neck = "pan";
  if (neck.name == "PPYOLOTinyFPN") config.neck = "tiny";
  translator.set("model.neck.kind", config.neck, neck.from);
  read_norms(config, neck);
  translator.require(neck / "freeze_norm", {"false"}, "Use --set freeze.layers.");
  translator.no_effect(neck / "in_channels",
                       "the layer before decides that, as in PaddleDetection");
  translator.set("model.neck.spp", translator.flag(neck / "spp", false), neck / "spp");
  if (translator.flag(neck / "drop_block", false)) {
    translator.copy(neck / "keep_prob", "model.drop_block.keep", "0.9");
    translator.copy(neck / "block_size", "model.drop_block.size");
  } else {
    config.no_effect(neck.section, {"keep_prob", "block_size"}, "drop_block is off");
  }
  if (config.neck == "tiny") {
    translator.copy(neck / "detection_block_channels", "model.neck.channels");
    return;
  }
  translator.copy(neck / "conv_block_num", "model.neck.pairs", config.neck == "pan" ? "3" : "2");
  if (config.neck == "pan") {
    translator.set("model.neck.activation",
                   translator.choice(neck / "act", "mish",
                                     {{"mish", "mish"},
                                      {"leaky", "leaky"},
                                      {"relu", "relu"},
                                      {"swish", "swish"},
                                      {"silu", "swish"},
                                      {"hardswish", "hard_swish"}}),
                   neck / "act");
  } else if (translator.flag(neck / "coord_conv", false)) {
    translator.set("model.neck.coordinates", config.legacy ? "symmetric" : "paddle",
                   neck / "coord_conv");
  }
}

void read_anchors(Translation& config, const Module& head) {
  ConfigTranslator& translator = config.translator;
  Levels& levels = config.levels;
  const std::string masks = head / "anchor_masks";
  const Strings rows = translator.children(masks);
  for (const std::string& row : rows) {
    if (translator.children(row).size() != translator.children(rows.front()).size()) {
      translator.refuse(masks, "Every level needs equally many anchors.");
    }
  }
  const std::size_t count = translator.has(masks) ? rows.size() : 3;
  // The static graphs take the deepest maps, as many as they need.
  if (config.legacy && count < levels.strides.size()) levels.strides.resize(count);
  if (count != levels.strides.size()) {
    translator.refuse(masks, fmt::format("It needs a list for each of the backbone's {} levels.",
                                         levels.strides.size()));
  }
  levels.masks = translator.integers(masks, {6, 7, 8, 3, 4, 5, 0, 1, 2});
  levels.anchors = translator.numbers(head / "anchors", {10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59,
                                                         119, 116, 90, 156, 198, 373, 326});
  translator.set("model.strides", levels.strides, masks);
  translator.set("model.masks", levels.masks, masks);
  translator.set("model.anchors", levels.anchors, head / "anchors");
}

std::string overlap_kind(ConfigTranslator& translator, const Module& loss) {
  const bool giou = translator.flag(loss / "giou", false);
  const bool diou = translator.flag(loss / "diou", false);
  const bool ciou = translator.flag(loss / "ciou", false);
  if (translator.flag(loss / "ciou_term", false)) return "ciou";
  if (giou) return "giou";
  if (diou) return "diou";
  return ciou ? "ciou" : "iou";
}

void read_iou_losses(Translation& config, const Module& loss, const std::string& aware_path) {
  ConfigTranslator& translator = config.translator;
  const auto read_common = [&](const Module& term, const std::string& key, const char* weight) {
    translator.copy(term / "loss_weight", key + ".weight", weight);
    translator.set(key + ".kind", overlap_kind(translator, term), term.from);
    config.no_effect(term.section, {"max_height", "max_width"}, "each size has its own grid");
  };
  const Module iou = config.module(loss / "iou_loss", "", {"IouLoss", "DiouLossYolo"});
  if (iou.name.empty()) {
    translator.set("loss.iou.weight", 0, iou.from);
  } else if (iou.name == "IouLoss") {
    read_common(iou, "loss.iou", "2.5");
    translator.set("loss.iou.squared", translator.flag(iou / "loss_square", true),
                   iou / "loss_square");
  } else {
    read_common(iou, "loss.iou", "5");
    translator.set("loss.iou.kind", "diou", iou.from);
    translator.set("loss.iou.squared", false, iou.from);
    translator.set("loss.iou.plain_centres", true, iou.from);
  }

  const Module aware = config.module(loss / "iou_aware_loss", "", {"IouAwareLoss"});
  if (aware.name.empty() == translator.flag(aware_path, false)) {
    translator.refuse(aware_path,
                      fmt::format("It goes with {}: give both or neither.", aware.from));
  }
  if (aware.name.empty()) return;
  read_common(aware, "loss.iou_aware", "1");
  translator.set("loss.iou_aware.one_sided", config.legacy, aware.from);
}

void read_loss(Translation& config, const Module& head, double grid_scale) {
  ConfigTranslator& translator = config.translator;
  const Module loss =
      config.module(head / (config.legacy ? "yolo_loss" : "loss"), "YOLOv3Loss", {"YOLOv3Loss"});
  translator.copy(loss / "ignore_thresh", "loss.ignore_iou");
  config.require_strides(loss / "downsample");
  if (const double scale = translator.number(loss / "scale_x_y", 1); scale != grid_scale) {
    translator.set("loss.grid_scale", scale, loss / "scale_x_y");
    translator.note(
        fmt::format("{}: the loss has a scale_x_y of {} and decoding one of {}, so boxes "
                    "will be displaced. They are meant to be equal.",
                    translator.origin(loss / "scale_x_y"), scale, grid_scale));
  }
  if (config.legacy) {
    const std::string fine = "use_fine_grained_loss";
    translator.take("YOLOv3." + fine);
    if (!translator.flag(loss / fine, translator.flag(fine, false))) {
      translator.refuse(translator.has(loss / fine) ? loss / fine : fine,
                        "PP-YOLO needs it to be true.");
    }
    translator.require(loss / "match_score", {"false"});
    config.no_effect(loss.section, {"label_smooth", "batch_size"},
                     "PaddleDetection's fine-grained loss does not read that either");
  } else {
    translator.set("loss.label_smoothing", translator.flag(loss / "label_smooth", false),
                   loss / "label_smooth");
  }
  read_iou_losses(config, loss, head / "iou_aware");
}

/// Returns the threshold on scores.
double read_nms(Translation& config, const std::string& path) {
  ConfigTranslator& translator = config.translator;
  // What the static graphs' head has when it is given none.
  const bool built_in = config.legacy && !translator.has(path);
  const Module nms = config.module(path, "MultiClassNMS", {"MatrixNMS", "MultiClassNMS"});
  const bool matrix = nms.name == "MatrixNMS";
  const double score = translator.number(nms / "score_threshold", built_in ? 0.01 : 0.05);
  const Index top = translator.integer(nms / "nms_top_k", built_in ? 1000 : -1);
  const Index keep = translator.integer(nms / "keep_top_k", 100);
  translator.set("nms.kind", matrix ? "matrix" : "greedy", path);
  translator.set("nms.min_score", score, nms / "score_threshold");
  translator.set("nms.top", std::max<Index>(top, 0), nms / "nms_top_k");
  // Every stock config has COCO's 100, which is also ours unless the data needs more.
  if (keep == 100) {
    translator.note(
        "A keep_top_k of 100 sets no limit here: the number of boxes follows the data. To keep at "
        "most 100, add --set nms.keep=100.");
  } else {
    translator.set("nms.keep", keep < 0 ? 100'000 : keep, nms / "keep_top_k");
  }
  translator.set("nms.add_pixel", !translator.flag(nms / "normalized", !matrix && !config.legacy),
                 nms / "normalized");
  translator.require(nms / "background_label", {"-1"},
                     "YOLO has no class for the background: use -1.");
  if (matrix) {
    translator.copy(nms / "post_threshold", "nms.post_score", "0.05");
    const double sigma = translator.number(nms / "gaussian_sigma", 2);
    if (translator.flag(nms / "use_gaussian", false))
      translator.set("nms.sigma", sigma, nms.section);
  } else {
    translator.copy(nms / "nms_threshold", "nms.iou", built_in ? "0.45" : "0.5");
    translator.require(nms / "nms_eta", {"1"});
  }
  return score;
}

/// Gives the grid sensitivity.
double read_decoding(Translation& config, const Module& head) {
  ConfigTranslator& translator = config.translator;
  Module decoder = head;
  if (config.legacy) {
    translator.set("model.min_confidence", read_nms(config, head / "nms"), head / "nms");
    config.require_strides(head / "downsample");
  } else {
    const Module after =
        config.module("YOLOv3.post_process", "BBoxPostProcess", {"BBoxPostProcess"});
    read_nms(config, after / "nms");
    decoder = config.module(after / "decode", "YOLOBox", {"YOLOBox"});
    translator.copy(decoder / "conf_thresh", "model.min_confidence", "0.005");
    translator.require(decoder / "downsample_ratio",
                       {std::to_string(config.levels.strides.front())});
  }
  translator.set("nms.clip", translator.flag(decoder / "clip_bbox", true), decoder / "clip_bbox");
  const double scale = translator.number(decoder / "scale_x_y", 1);
  translator.set("model.grid_scale", scale, decoder / "scale_x_y");
  return scale;
}

}  // namespace

void translate_model(Translation& config) {
  ConfigTranslator& translator = config.translator;
  config.module("architecture", "YOLOv3", {"YOLOv3"});
  const Module net = config.module("YOLOv3.backbone", "DarkNet", {"ResNet", "MobileNetV3"});
  if (net.name == "ResNet") {
    read_resnet(config, net);
  } else {
    read_mobilenet(config, net);
  }
  if (config.levels.strides.empty())
    translator.refuse(net.section, "It gives no level to detect on.");
  read_norms(config, net);
  translator.require("norm_type", {"bn", "sync_bn"});
  translator.set("model.backbone", config.backbone, net.from);

  const Module head = config.module("YOLOv3.yolo_head", "YOLOv3Head", {"YOLOv3Head"});
  read_neck(config, config.legacy ? head
                                  : config.module("YOLOv3.neck", "YOLOv3FPN",
                                                  {"PPYOLOFPN", "PPYOLOPAN", "PPYOLOTinyFPN"}));
  read_anchors(config, head);
  translator.no_effect(head / "num_classes", "classes come from the data");
  if (translator.flag(head / "iou_aware", false)) {
    translator.copy(head / "iou_aware_factor", "model.iou_aware", "0.4");
  } else {
    translator.no_effect(head / "iou_aware_factor", "iou_aware is off");
  }
  read_loss(config, head, read_decoding(config, head));

  for (const char* section :
       {"ResNet", "MobileNetV3", "PPYOLOFPN", "PPYOLOPAN", "PPYOLOTinyFPN", "IouLoss",
        "DiouLossYolo", "IouAwareLoss", "MatrixNMS", "MultiClassNMS", "YOLOBox"}) {
    if (std::ranges::count(config.used, section) == 0)
      translator.no_effect(section, "no key names it");
  }
}

}  // namespace lockstep::importers::paddle
