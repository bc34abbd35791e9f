#include <algorithm>

#include "importers/fast_reid/config.hpp"

namespace lockstep::importers::fast_reid {
namespace {

std::vector<double> imagenet_mean() {
  return {123.675, 116.28, 103.53};
}

/// Height and width; or nothing, if `may_skip` and the config asks for no resizing.
std::vector<Index> size_at(PeerConfig& peer, const std::string& path, std::vector<Index> fallback,
                           bool may_skip = false) {
  std::vector<Index> size = peer.integers(path, std::move(fallback));
  if (may_skip && !size.empty() && size[0] <= 0) return {};
  if (size.size() != 2 || std::ranges::min(size) <= 0) {
    peer.refuse(path, "All images of a batch have one size: give [height, width].");
  }
  return size;
}

void import_sizes(PeerConfig& peer) {
  const bool crops = !peer.old() && peer.enables("INPUT.CROP", {"SIZE", "SCALE", "RATIO"});
  const std::vector<Index> train = size_at(peer, "INPUT.SIZE_TRAIN", {256, 128}, crops);
  const std::vector<Index> test = size_at(peer, "INPUT.SIZE_TEST", {256, 128});
  if (!crops) {
    peer.set("image.size", train, "INPUT.SIZE_TRAIN");
    if (test != train) peer.set("image.test_size", test, "INPUT.SIZE_TEST");
    return;
  }
  const std::vector<Index> crop = size_at(peer, "INPUT.CROP.SIZE", {224, 224});
  if (crop != train && peer.flag("INPUT.PADDING.ENABLED", false)) {
    peer.refuse("INPUT.PADDING.ENABLED",
                "Padding after INPUT.CROP needs INPUT.CROP.SIZE to equal INPUT.SIZE_TRAIN.");
  }
  peer.set("image.size", crop, "INPUT.CROP.SIZE");
  peer.set("image.test_crop_from", test, "INPUT.SIZE_TEST");
  peer.set("augment.resized_crop", true, "INPUT.CROP.ENABLED");
  if (!train.empty()) peer.set("augment.crop_from", train, "INPUT.SIZE_TRAIN");
  peer.copy("INPUT.CROP.SCALE", "augment.crop_area", "[0.16, 1]");
  peer.copy("INPUT.CROP.RATIO", "augment.crop_ratio");
}

/// For a section with ENABLED and PROB.
bool import_chance(PeerConfig& peer, const std::string& section, const std::string& key,
                   const std::string& fallback, std::initializer_list<const char*> more = {}) {
  const bool enabled = peer.uses(peer.enables(section, {"PROB"}), section, more);
  if (enabled) peer.copy(section + ".PROB", key, fallback);
  return enabled;
}

void import_current_augmentation(PeerConfig& peer) {
  import_chance(peer, "INPUT.FLIP", "augment.flip", "0.5");
  import_chance(peer, "INPUT.AUTOAUG", "augment.auto", "0");
  import_chance(peer, "INPUT.AUGMIX", "augment.mix", "0");
  if (peer.enables("INPUT.PADDING", {"SIZE", "MODE"})) {
    peer.copy("INPUT.PADDING.SIZE", "augment.pad", "10");
    peer.copy("INPUT.PADDING.MODE", "augment.pad_mode", "constant");
  }
  if (import_chance(peer, "INPUT.CJ", "augment.jitter", "0.5",
                    {"BRIGHTNESS", "CONTRAST", "SATURATION", "HUE"})) {
    peer.copy("INPUT.CJ.BRIGHTNESS", "augment.brightness", "0.15");
    peer.copy("INPUT.CJ.CONTRAST", "augment.contrast", "0.15");
    peer.copy("INPUT.CJ.SATURATION", "augment.saturation", "0.1");
    peer.copy("INPUT.CJ.HUE", "augment.hue", "0.1");
  }
  peer.copy("INPUT.AFFINE.ENABLED", "augment.affine");
  if (import_chance(peer, "INPUT.REA", "augment.erase", "0.5", {"VALUE"})) {
    peer.copy_colour("INPUT.REA.VALUE", "augment.erase_value", imagenet_mean());
  }
}

/// Each loader worker lowered its own probability by 1 / MAX_ITER with every use.
void import_fading_autoaugment(PeerConfig& peer) {
  const auto count = [&](const char* path, Index fallback) {
    return static_cast<double>(std::max<Index>(1, peer.integer(path, fallback)));
  };
  const double images = count("SOLVER.MAX_ITER", 40000) * count("DATALOADER.NUM_WORKERS", 8);
  peer.set("augment.auto", 1, "INPUT.DO_AUTOAUG");
  peer.set("augment.auto_decay_steps", images / count("SOLVER.IMS_PER_BATCH", 64),
           "INPUT.DO_AUTOAUG");
}

void import_2020_augmentation(PeerConfig& peer) {
  for (const char* key : {"augment.auto_form", "augment.mix_form", "augment.erase_form"}) {
    peer.set(key, "2020");
  }
  if (peer.uses(peer.flag("INPUT.DO_FLIP", true), "INPUT", {"FLIP_PROB"})) {
    peer.copy("INPUT.FLIP_PROB", "augment.flip", "0.5");
  }
  if (peer.uses(peer.flag("INPUT.DO_PAD", true), "INPUT", {"PADDING", "PADDING_MODE"})) {
    peer.copy("INPUT.PADDING", "augment.pad", "10");
    peer.copy("INPUT.PADDING_MODE", "augment.pad_mode", "constant");
  }
  if (peer.flag("INPUT.DO_CJ", false)) {
    peer.set("augment.jitter", 1, "INPUT.DO_CJ");
    for (const char* key : {"augment.brightness", "augment.contrast", "augment.saturation"}) {
      peer.set(key, 0.1, "INPUT.DO_CJ");
    }
    peer.set("augment.hue", 0, "INPUT.DO_CJ");
  }
  if (peer.flag("INPUT.DO_AUGMIX", false)) peer.set("augment.mix", 1, "INPUT.DO_AUGMIX");
  if (peer.flag("INPUT.DO_AUTOAUG", false)) import_fading_autoaugment(peer);
  if (import_chance(peer, "INPUT.REA", "augment.erase", "0.5", {"MEAN"})) {
    peer.set("augment.erase_area", std::vector{0.02, 0.4}, "INPUT.REA.ENABLED");
    peer.copy_colour("INPUT.REA.MEAN", "augment.erase_value", {151.98, 142.29, 126.735});
  }
}

void import_sampler(PeerConfig& peer) {
  const std::string path = peer.by_schema("DATALOADER.PK_SAMPLER", "DATALOADER.SAMPLER_TRAIN");
  std::string kind;
  if (peer.old()) {
    kind = peer.flag(path, true) ? "balanced" : "permutation";
  } else {
    kind = peer.choice(path, "TrainingSampler",
                       {{"TrainingSampler", "permutation"},
                        {"NaiveIdentitySampler", "naive"},
                        {"BalancedIdentitySampler", "balanced"}});
    peer.uses(false, "DATALOADER", {"SET_WEIGHT"});
  }
  peer.set("sampler.kind", kind, path);
  if (peer.uses(kind != "permutation", "DATALOADER", {"NUM_INSTANCE"})) {
    peer.copy("DATALOADER.NUM_INSTANCE", "sampler.per_identity", "4");
  }
  if (!peer.old() || !peer.flag("INPUT.DO_AUTOAUG", false)) {
    peer.no_effect("DATALOADER.NUM_WORKERS", "--threads sets the loader's threads");
  }
}

}  // namespace

void import_input(PeerConfig& peer) {
  import_sizes(peer);
  peer.copy_colour("MODEL.PIXEL_MEAN", "image.mean", imagenet_mean());
  peer.copy_colour("MODEL.PIXEL_STD", "image.std", {58.395, 57.12, 57.375});
  if (peer.old()) {
    import_2020_augmentation(peer);
  } else {
    import_current_augmentation(peer);
  }
  import_chance(peer, "INPUT.RPT", "augment.patch", "0.5");
  import_sampler(peer);
}

}  // namespace lockstep::importers::fast_reid
