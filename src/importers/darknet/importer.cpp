#include "importers/darknet/importer.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/translator.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

namespace lockstep::importers::darknet {
namespace {

using config::ConfigTranslator;
using config::Node;
using config::Setting;
using tasks::darknet::Section;

constexpr double kDefaultMultiscale = 1.4;
/// Of the samples, with `mosaic` or `mixup`.
constexpr double kMixedShare = 0.5;
constexpr double kGreedyBeta = 0.6;
constexpr Index kBurnInPower = 4;
constexpr Index kResizeStep = 32;
constexpr Index kResizePeriod = 10;
/// The last steps of a run, in which `random` takes the largest size.
constexpr Index kLargestSteps = 100;
/// The last steps of a run, which go on from the moving average.
constexpr Index kStepsAfterAverage = 1000;

Node node_of(const Setting& setting) {
  Node node{.origin = setting.origin, .key = setting.key};
  if (setting.value.list) {
    node.kind = Node::Kind::list;
    for (const std::string& item : setting.value.items) {
      node.children.push_back(Node::scalar(item, setting.origin));
    }
  } else if (!setting.value.is_null()) {
    node.kind = Node::Kind::scalar;
    node.text = setting.value.items.front();
  }
  return node;
}

config::Settings recipe_settings(const Section& section) {
  const std::vector<config::Key> keys = tasks::darknet::yolo_recipe_keys();
  config::Settings settings = section.settings;
  std::erase_if(settings, [&](const Setting& setting) {
    return std::ranges::count(keys, setting.key, &config::Key::name) == 0;
  });
  return settings;
}

/// [net], with what the last [yolo] says of the recipe. Other [yolo] sections have no say.
Node recipe_document(const std::vector<Section>& sections, std::vector<std::string>& notes) {
  Node document{.kind = Node::Kind::map};
  for (const Setting& setting : sections.front().settings) document.add(node_of(setting));
  std::vector<config::Settings> heads;
  for (const Section& section : sections) {
    if (section.name == "yolo") heads.push_back(recipe_settings(section));
  }
  for (const Setting& setting : heads.back()) document.add(node_of(setting));
  std::set<std::string> overruled;
  for (const config::Settings& head : heads) {
    for (const Setting& setting : head) {
      const Node* counted = document.find(setting.key);
      if (counted != nullptr && counted->text == node_of(setting).text) continue;
      overruled.insert(setting.key);
    }
  }
  if (!overruled.empty()) {
    notes.push_back(fmt::format("As in Darknet, no effect in any but the last [yolo]: {}.",
                                fmt::join(overruled, ", ")));
  }
  return document;
}

/// None if the command line gives it in epochs.
std::optional<Index> length_of(ConfigTranslator& cfg, const ImportRequest& request) {
  if (request.sets("epochs")) return {};
  return request.count("steps").value_or(cfg.integer("max_batches", 0));
}

void read_sizes(ConfigTranslator& cfg, std::optional<Index> length) {
  const double random = cfg.number("random", 0);
  if (random == 0) return cfg.no_effect("resize_step", "`random` is 0");
  cfg.set("augment.multiscale", random == 1 ? kDefaultMultiscale : random, "random");
  cfg.set("augment.multiscale_unit", cfg.integer("resize_step", kResizeStep), "resize_step");
  if (!length || *length < 1) return;
  const Index first = round_up(std::max<Index>(0, *length - kLargestSteps + 1), kResizePeriod);
  cfg.set("augment.largest_steps", std::vector{first, *length}, "random");
}

void read_input(ConfigTranslator& cfg) {
  if (!cfg.has("width") || !cfg.has("height")) {
    throw BadInput("{}: [net] must give width and height.", cfg.origin(""));
  }
  cfg.set("image.size", std::vector{cfg.integer("height", 0), cfg.integer("width", 0)}, "width");
  cfg.require("channels", {"3"}, "Write channels=3: grey images are read as RGB.");
  cfg.set("image.letterbox", cfg.flag("letter_box", false), "letter_box");
  cfg.copy("hue", "augment.hue");
  cfg.copy("saturation", "augment.saturation");
  cfg.copy("exposure", "augment.exposure");
  cfg.set("augment.flip", cfg.flag("flip", true) ? 0.5 : 0.0, "flip");
  cfg.set("augment.mosaic", cfg.flag("mosaic", false) ? kMixedShare : 0.0, "mosaic");
  cfg.copy("jitter", "augment.jitter", "0.2");
  cfg.copy("resize", "augment.zoom");
  cfg.copy("max", "augment.max_boxes");
  cfg.set("augment.form", "darknet");
  cfg.no_effect("mosaic_bound", "boxes always end where their part of a mosaic does");
  if (cfg.flag("mosaic", false) || cfg.flag("cutmix", false)) {
    cfg.no_effect("mixup", "as in Darknet, mosaic and cutmix overrule it");
  } else {
    const bool mixes = cfg.choice("mixup", "0", {{"0", "no"}, {"1", "yes"}}) == "yes";
    cfg.set("augment.mixup", mixes ? kMixedShare : 0.0, "mixup");
  }
  cfg.copy("blur", "augment.blur");
  cfg.set("augment.noise", std::min(cfg.integer("gaussian_noise", 0), tasks::darknet::kMostNoise),
          "gaussian_noise");
}

/// The keys of [net] that become none of ours.
void read_others(ConfigTranslator& cfg) {
  const auto no_effect = [&](std::initializer_list<const char*> keys, const char* reason) {
    for (const char* key : keys) cfg.no_effect(key, reason);
  };
  no_effect({"angle", "aspect", "min_crop", "max_crop", "cutmix", "unsupervised"},
            "Darknet uses such keys only for classifiers");
  no_effect({"label_smooth_eps"},
            "in [net] it is for classifiers, and a detector's is in each [yolo]");
  no_effect({"loss_scale", "use_cuda_graph", "optimized_memory", "workspace_size_limit_MB"},
            "Lockstep plans precision, memory and launches itself");
  no_effect({"max_chart_loss", "show_details"}, "Lockstep has its own log and charts");
  no_effect({"learning_rate_min", "sgdr_cycle", "sgdr_mult", "step", "scale", "gamma"},
            "only other policies use such keys");
  no_effect(
      {"augment_speed", "seq_scales", "contrastive_jit_flip", "contrastive_color", "attention"},
      "only track, contrastive and adversarial_lr use such keys");
  no_effect({"inputs"}, "height, width and channels give the input");
  no_effect({"try_fix_nan"}, "a run stops when its loss is no number");
  no_effect({"cls_normalizer"}, "Darknet uses it only with counters_per_class");
  for (const char* key :
       {"track", "contrastive", "adversarial_lr", "dynamic_minibatch", "weights_reject_freq",
        "equidistant_point", "badlabels_rejection_percentage", "num_sigmas_reject_badlabels"}) {
    cfg.require(key, {"0"}, "Remove the line to train without it.");
  }
  cfg.require("time_steps", {"1"}, "It is for recurrent networks: remove the line.");
  const Index parts = cfg.integer("subdivisions", 1);
  if (cfg.integer("sequential_subdivisions", parts) < parts) {
    cfg.refuse("sequential_subdivisions", "It is for recurrent networks: remove the line.");
  }
}

void read_schedule(ConfigTranslator& cfg) {
  cfg.copy("max_batches", "steps");
  const Index burn_in = cfg.integer("burn_in", 0);
  cfg.set("schedule.warmup_steps", burn_in, "burn_in");
  cfg.set("schedule.form", "darknet");
  const std::string kind = cfg.choice(
      "policy", "constant", {{"constant", "constant"}, {"steps", "step"}, {"poly", "polynomial"}});
  cfg.set("schedule.kind", kind, "policy");
  const double power = cfg.number("power", kBurnInPower);
  if (burn_in > 0 && power != kBurnInPower && power != 1) {
    cfg.refuse("power", "It shapes the burn-in too, which takes only 1 and 4 here.");
  }
  cfg.set("schedule.warmup_kind", power == 1 ? "linear" : "quartic", "power");
  if (kind == "polynomial") {
    cfg.set("schedule.power", power, "power");
    cfg.set("schedule.delay_steps", 0, "policy");
  }
  if (kind != "step") {
    for (const char* key : {"steps", "scales"}) cfg.no_effect(key, "the policy is not `steps`");
    return;
  }
  const std::vector<Index> steps = cfg.integers("steps");
  const std::vector<double> scales = cfg.numbers("scales");
  if (steps.empty() || steps.size() != scales.size()) {
    throw BadInput("{}: there are {} steps and {} scales. Give a scale for each step.",
                   cfg.origin("policy"), steps.size(), scales.size());
  }
  cfg.set("schedule.milestone_steps", steps, "steps");
  cfg.set("schedule.gammas", scales, "scales");
}

/// Gives the batch that the run will have.
Index read_batch(ConfigTranslator& cfg, const ImportRequest& request) {
  const Index written = cfg.integer("batch", 1);
  const Index parts = cfg.integer("subdivisions", 1);
  const Index batch = parts > 0 && written >= parts ? written / parts * parts : written;
  cfg.set("batch", batch, "batch");
  if (const double rate = cfg.number("learning_rate", 0);
      batch > 1 && rate > 0 && !cfg.origin("learning_rate").starts_with("--set")) {
    cfg.set("tuned_for.batch", batch, "batch");
    cfg.set("tuned_for.lr", rate, "learning_rate");
  }
  if (batch == written || request.sets("batch")) {
    cfg.no_effect("subdivisions",
                  "when memory is short the plan recomputes, and batch norm sees the whole batch");
  } else {
    cfg.note(fmt::format("The batch is {}: as in Darknet, a multiple of subdivisions.", batch));
  }
  if (batch == 1 && request.training && !request.sets("batch")) {
    throw BadInput(
        "{}: a batch of 1 is how cfg files are set for testing, and their rates do not fit it. "
        "Darknet refuses it too. To train, add --set batch=64.",
        cfg.origin("batch"));
  }
  return request.count("batch").value_or(batch);
}

/// Darknet's Adam decays biases and scales too, and adds `eps` to a sum over the batch, not a mean.
void read_adam(ConfigTranslator& cfg, Index batch) {
  cfg.set("optimizer.kind", "adam", "adam");
  cfg.set("optimizer.betas", std::vector{cfg.number("B1", 0.9), cfg.number("B2", 0.999)},
          cfg.has("B1") ? "B1" : "B2");
  const double epsilon = cfg.number("eps", 1e-6) / static_cast<double>(std::max<Index>(batch, 1));
  // Rounded, so that a written cfg gives the same number again.
  cfg.set("optimizer.epsilon", fmt::format("{:.9g}", epsilon), "eps");
  cfg.no_effect("momentum", "adam has B1 in its place");
}

void read_optimizer(ConfigTranslator& cfg, Index batch) {
  cfg.copy("learning_rate", "optimizer.lr", "0.001");
  cfg.copy("decay", "optimizer.weight_decay", "0.0001");
  if (cfg.flag("adam", false)) return read_adam(cfg, batch);
  for (const char* key : {"B1", "B2", "eps"}) cfg.no_effect(key, "only adam=1 uses such keys");
  cfg.copy("momentum", "optimizer.momentum", "0.9");
  cfg.set("optimizer.norm_decay", 0);
  cfg.set("optimizer.bias_decay", 0);
}

/// Darknet averages from the middle of the run, and trains on from the average near its end.
void read_average(ConfigTranslator& cfg, std::optional<Index> length) {
  if (cfg.number("ema_alpha", 0) == 0) return;
  if (!length) {
    cfg.refuse("ema_alpha", "It follows the number of steps: give `steps` in place of `epochs`.");
  }
  const Index start = *length / 2;
  const Index end = *length - kStepsAfterAverage;
  if (end <= start) {
    return cfg.no_effect("ema_alpha",
                         "as in Darknet, a run of up to 2000 steps never takes up its average. "
                         "--set ema.decay gives one from the first step");
  }
  cfg.copy("ema_alpha", "ema.decay");
  cfg.set("ema.ramp", "none", "ema_alpha");
  cfg.set("ema.start", start, "ema_alpha");
  cfg.set("ema.end", end, "ema_alpha");
}

/// `stopbackward=N` freezes its layer and those before it for N steps, or for good if N is 1.
void read_freezing(ConfigTranslator& cfg, const std::vector<Section>& sections) {
  std::vector<std::string> so_far;
  std::string found_at;
  for (std::size_t i = 1; i < sections.size(); ++i) {
    const Section& section = sections[i];
    if (section.name.starts_with("conv")) so_far.push_back(fmt::format("module_list.{}.", i - 1));
    const auto stop = std::ranges::find(section.settings, tasks::darknet::kStopKey, &Setting::key);
    if (stop == section.settings.end()) continue;
    const config::Recipe value({config::integer(tasks::darknet::kStopKey, "0", "").at_least(0)},
                               {*stop});
    const Index steps = value.integer(tasks::darknet::kStopKey);
    if (steps == 0) continue;
    if (!found_at.empty()) {
      throw BadInput("{}: only one layer may have {}, and {} has it. Keep one of the two.",
                     stop->origin, tasks::darknet::kStopKey, found_at);
    }
    found_at = stop->origin;
    cfg.set("freeze.layers", so_far);
    if (steps > 1) cfg.set("freeze.steps", steps);
  }
}

void read_evaluation(ConfigTranslator& cfg) {
  const std::string kind = cfg.text("nms_kind", "default");
  cfg.set("nms.kind",
          cfg.choice("nms_kind", "default",
                     {{"default", "greedy"}, {"greedynms", "diou"}, {"diounms", "diou"}}),
          "nms_kind");
  if (kind == "diounms" || (kind == "greedynms" && cfg.number("beta_nms", 0) == kGreedyBeta)) {
    cfg.copy("beta_nms", "nms.beta");
  } else {
    cfg.no_effect("beta_nms", "only nms_kind=diounms has an exponent to choose");
  }
  cfg.set("eval.metric", "coco50");
  cfg.set("eval_every", 1000);
}

/// The network and its loss, as settings.
Imported read_network(const std::vector<Section>& sections, const std::string& source) {
  const tasks::darknet::Network network = tasks::darknet::network_from(sections);
  // Now, while messages can still name the cfg's lines.
  channels(with_classes(network, 1));
  Imported imported{.settings = tasks::darknet::settings_of(network)};
  std::erase_if(imported.settings, [](const Setting& setting) { return setting.value.is_null(); });
  imported.settings.push_back({"loss.overlap_gain", {.items = {"darknet"}}});
  for (Setting& setting : imported.settings) setting.origin = source;
  for (const Section& section : sections) {
    for (const Setting& repeat : section.repeats) {
      imported.notes.push_back(
          fmt::format("{}: {} is given again, to no effect: as in Darknet, the first counts.",
                      repeat.origin, repeat.key));
    }
  }
  return imported;
}

Imported translate(const ConfigFile& file, const ImportRequest& request) {
  const std::string source = file.path.string();
  const std::vector<Section> sections = tasks::darknet::parse_sections(file.text, source);
  if (!tasks::darknet::is_net(sections.front())) {
    throw BadInput("{}: a cfg starts with [net], not with [{:.60}].", sections.front().origin,
                   sections.front().name);
  }
  Imported imported = read_network(sections, source);
  std::vector<config::Assignment> overrides = request.overrides;
  for (config::Assignment& assignment : overrides) {
    if (assignment.key.starts_with("net.")) assignment.key.erase(0, assignment.key.find('.') + 1);
  }
  ConfigTranslator cfg(recipe_document(sections, imported.notes), source, overrides);
  const std::optional<Index> length = length_of(cfg, request);
  read_input(cfg);
  read_sizes(cfg, length);
  read_optimizer(cfg, read_batch(cfg, request));
  read_schedule(cfg);
  read_average(cfg, length);
  read_others(cfg);
  read_freezing(cfg, sections);
  read_evaluation(cfg);
  ConfigTranslator::Result result = cfg.close(request.our_keys);
  std::ranges::move(result.settings, std::back_inserter(imported.settings));
  std::ranges::move(result.notes, std::back_inserter(imported.notes));
  return imported;
}

bool recognises(const ConfigFile& file) {
  try {
    return tasks::darknet::is_net(
        tasks::darknet::parse_sections(
            file.text.substr(0, file.text.find('\n', file.text.find("[net"))), "")
            .front());
  } catch (const BadInput&) {
    return false;
  }
}

Imported include(const std::filesystem::path& file) {
  const std::string source = file.string();
  Imported imported = read_network(
      tasks::darknet::parse_sections(io::read_text(file, config::kMaxConfigBytes), source), source);
  imported.notes.push_back(
      fmt::format("Only the layers of {} are used, with Darknet's step for boxes. Its [net], and "
                  "its keys jitter, resize, random, "
                  "max, nms_kind, beta_nms, cls_normalizer and stopbackward, have no effect here.",
                  source));
  return imported;
}

}  // namespace

Importer importer() {
  return {.peer = "Darknet",
          .task = "detect",
          .recognises = recognises,
          .extensions = {".cfg"},
          .translate = translate};
}

Inclusion inclusion() {
  return {.task = "detect", .key = "model.cfg", .read = include};
}

}  // namespace lockstep::importers::darknet
