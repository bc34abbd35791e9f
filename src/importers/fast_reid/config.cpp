#include "importers/fast_reid/config.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "lockstep/base/error.hpp"

namespace lockstep::importers::fast_reid {
namespace {

constexpr const char* kInBetween =
    "The versions from July 2020 to March 2021 mix two schemas, and their MAX_ITER counts epochs: "
    "bring such a config up to the current schema.";

/// A key that only one schema has, beside what stands for it in the other, if anything does.
struct Renaming {
  std::string_view in_2020;
  std::string_view today;
};

constexpr std::array<Renaming, 20> kRenamings{{
    {"SOLVER.MAX_ITER", "SOLVER.MAX_EPOCH"},
    {"SOLVER.DELAY_ITERS", "SOLVER.DELAY_EPOCHS"},
    {"MODEL.OPEN_LAYERS", "MODEL.FREEZE_LAYERS"},
    {"MODEL.HEADS.IN_FEAT", "MODEL.BACKBONE.FEAT_DIM"},
    {"MODEL.HEADS.REDUCTION_DIM", "MODEL.HEADS.EMBEDDING_DIM"},
    {"DATALOADER.PK_SAMPLER", "DATALOADER.SAMPLER_TRAIN"},
    {"INPUT.DO_FLIP", "INPUT.FLIP.ENABLED"},
    {"INPUT.FLIP_PROB", "INPUT.FLIP.PROB"},
    {"INPUT.DO_PAD", "INPUT.PADDING.ENABLED"},
    {"INPUT.PADDING_MODE", "INPUT.PADDING.MODE"},
    {"INPUT.DO_CJ", "INPUT.CJ.ENABLED"},
    {"INPUT.DO_AUTOAUG", "INPUT.AUTOAUG.ENABLED"},
    {"INPUT.DO_AUGMIX", "INPUT.AUGMIX.ENABLED"},
    {"INPUT.REA.MEAN", "INPUT.REA.VALUE"},
    {"MODEL.LOSSES.TRI.USE_COSINE_DIST", ""},
    {"SOLVER.LOG_PERIOD", ""},
    {"SOLVER.SWA", ""},
    {"", "MODEL.HEADS.WITH_BNNECK"},
    {"", "SOLVER.AMP"},
    {"", "SOLVER.WEIGHT_DECAY_NORM"},
}};

/// A key that shows the schema, and its name in the other.
struct Sign {
  std::string key;
  std::string counterpart;
};

std::optional<Sign> sign_of(const config::ConfigTranslator& translator, bool of_2020) {
  for (const auto& [in_2020, today] : kRenamings) {
    Sign sign{std::string(of_2020 ? in_2020 : today), std::string(of_2020 ? today : in_2020)};
    if (!sign.key.empty() && translator.has(sign.key)) return sign;
  }
  const std::string key = "MODEL.BACKBONE.DEPTH";
  const std::string depth = translator.has(key) ? translator.document().find(key)->text : "";
  if (depth.find_first_of("123456789") != 0 || depth.ends_with('x') == of_2020) return std::nullopt;
  return Sign{key, of_2020 ? "a depth such as 50x" : "a depth such as 50"};
}

[[noreturn]] void refuse_mixture(const config::ConfigTranslator& translator, const Sign& old,
                                 const Sign& current) {
  // The stray one is the one that was typed, if either was.
  const bool blame_old = !translator.origin(current.key).starts_with("--set");
  const Sign& stray = blame_old ? old : current;
  throw BadInput(
      "{} is of fast-reid's {} schema, but {} is of the other. {}{}", translator.origin(stray.key),
      blame_old ? "2020" : "current", translator.origin(blame_old ? current.key : old.key),
      stray.counterpart.empty() ? "" : "Write " + stray.counterpart + " instead. ", kInBetween);
}

/// fast-reid takes text that is a Python literal for its value.
void read_literals(config::Node& node) {
  if (!node.tag.empty() && node.tag != "python/tuple") {
    throw BadInput(
        "{}: the tag !{} is not supported, since a config is never executed. Write the "
        "value out.",
        node.origin, node.tag);
  }
  for (config::Node& child : node.children) read_literals(child);
  if (node.text.find_first_of("([") != 0 && node.text != "None") return;
  if (auto literal = config::parse_literal(node.text, node.origin)) {
    literal->key = node.key;
    node = std::move(*literal);
  } else if (node.text.find_first_of("'\",") != std::string::npos) {
    throw BadInput("{}: {} is not a valid tuple or list. Write one as ('a', 'b').", node.origin,
                   node.text);
  }
}

config::Node with_literals(config::Node document) {
  read_literals(document);
  return document;
}

}  // namespace

PeerConfig::PeerConfig(const config::Node& document, const std::string& source,
                       const std::vector<config::Assignment>& overrides)
    : ConfigTranslator(with_literals(document), source, overrides) {
  if (has("DATALOADER.NAIVE_WAY")) refuse("DATALOADER.NAIVE_WAY", kInBetween);
  const auto old = sign_of(*this, true);
  const auto current = sign_of(*this, false);
  if (old && current) refuse_mixture(*this, *old, *current);
  old_ = old.has_value();
}

bool PeerConfig::uses(bool used, const std::string& section,
                      std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!used) no_effect(section + '.' + key, "not used with these settings");
  }
  return used;
}

bool PeerConfig::enables(const std::string& section, std::initializer_list<const char*> keys) {
  return uses(flag(section + ".ENABLED", false), section, keys);
}

bool PeerConfig::copy_flag(const std::string& path, const std::string& key) {
  const bool value = flag(path, false);
  set(key, value, path);
  return value;
}

void PeerConfig::copy_colour(const std::string& path, const std::string& key,
                             std::vector<double> fallback) {
  // So that 123.675 becomes 0.485, and not its neighbour.
  constexpr double kSteps = 1e9;
  std::vector<double> values = numbers(path, std::move(fallback));
  if (values.size() == 1) values = {values[0], values[0], values[0]};
  if (values.size() != 3 || std::ranges::min(values) < 0 || std::ranges::max(values) > 255) {
    refuse(path, "Give red, green and blue, from 0 to 255.");
  }
  for (double& value : values) value = std::round(value / 255 * kSteps) / kSteps;
  set(key, values, path);
}

}  // namespace lockstep::importers::fast_reid
