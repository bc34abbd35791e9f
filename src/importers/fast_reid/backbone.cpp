#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "importers/fast_reid/config.hpp"

namespace lockstep::importers::fast_reid {
namespace {

constexpr const char* kBackboneSection = "MODEL.BACKBONE";
constexpr const char* kDepthPath = "MODEL.BACKBONE.DEPTH";

/// One of these numbers, which today's schema writes with an x after it.
Index depth_among(PeerConfig& peer, const std::vector<std::string>& depths) {
  Meanings meanings;
  for (const std::string& depth : depths) {
    meanings.emplace_back(depth + peer.by_schema("", "x"), depth);
  }
  return std::stoll(peer.choice(kDepthPath, peer.by_schema("50", "50x"), meanings));
}

std::string resnet_weights(Index depth, bool ibn, bool squeeze_excite) {
  constexpr std::string_view kTorchvision = "https://download.pytorch.org/models";
  constexpr std::string_view kIbnNet =
      "https://github.com/XingangPan/IBN-Net/releases/download/v1.0";
  const std::map<Index, std::pair<std::string_view, std::string_view>> hashes{
      {18, {"5c106cde", "2f571257"}},
      {34, {"333f7ec4", "94bc1577"}},
      {50, {"19c8e357", "d9d0bb7b"}},
      {101, {"5d3b4d8f", "59ea0ac6"}}};
  const auto& [plain, with_ibn] = hashes.at(depth);
  if (!ibn) return fmt::format("{}/resnet{}-{}.pth", kTorchvision, depth, plain);
  if (squeeze_excite && depth == 101) {
    return fmt::format("{}/se_resnet101_ibn_a-fabed4e2.pth", kIbnNet);
  }
  return fmt::format("{}/resnet{}_ibn_a-{}.pth", kIbnNet, depth, with_ibn);
}

Architecture import_resnet(PeerConfig& peer) {
  const Index depth = depth_among(peer, {"18", "34", "50", "101"});
  peer.set("model.backbone", fmt::format("resnet{}", depth), kDepthPath);
  peer.set("model.stem_pool", peer.by_schema("padded", "ceil"));
  peer.copy("MODEL.BACKBONE.LAST_STRIDE", "model.last_stride", "1");
  const bool ibn = peer.copy_flag("MODEL.BACKBONE.WITH_IBN", "model.ibn");
  const bool squeeze_excite = peer.copy_flag("MODEL.BACKBONE.WITH_SE", "model.squeeze_excite");
  peer.copy_flag("MODEL.BACKBONE.WITH_NL", "model.non_local");
  return {.width = depth < 50 ? 512 : 2048, .weights = resnet_weights(depth, ibn, squeeze_excite)};
}

Architecture import_resnest(PeerConfig& peer) {
  const Index depth = depth_among(peer, {"50", "101", "200", "269"});
  peer.set("model.backbone", fmt::format("resnest{}", depth), kDepthPath);
  peer.copy("MODEL.BACKBONE.LAST_STRIDE", "model.last_stride", "1");
  peer.uses(false, kBackboneSection, {"WITH_IBN", "WITH_SE", "WITH_NL"});
  return {.width = 2048,
          .weights = fmt::format("timm/resnest{}{}.in1k", depth, depth == 50 ? 'd' : 'e')};
}

Architecture import_osnet(PeerConfig& peer) {
  const std::map<std::string, Index> widths{
      {"x1_0", 512}, {"x0_75", 384}, {"x0_5", 256}, {"x0_25", 128}};
  Meanings sizes;
  for (const auto& [size, width] : widths) sizes.emplace_back(size, size);
  const std::string size = peer.choice(kDepthPath, "x1_0", sizes);
  peer.set("model.backbone", "osnet_" + size, kDepthPath);
  const bool ibn = peer.copy_flag("MODEL.BACKBONE.WITH_IBN", "model.ibn");
  peer.uses(false, kBackboneSection, {"LAST_STRIDE", "WITH_SE", "WITH_NL"});
  if (ibn && size != "x1_0") return {.width = widths.at(size)};
  return {.width = widths.at(size),
          .weights = fmt::format(
              "https://huggingface.co/kaiyangzhou/osnet/resolve/main/osnet_{}{}_imagenet.pth",
              ibn ? "ibn_" : "", size)};
}

void import_patches(PeerConfig& peer) {
  constexpr Index kPatch = 16;
  const std::string path = "MODEL.BACKBONE.STRIDE_SIZE";
  const std::vector<Index> strides = peer.integers(path, {kPatch});
  if (strides.empty() || strides.size() > 2 || strides.front() != strides.back() ||
      strides.front() < 1) {
    peer.refuse(path, "Give one stride for both directions, as in (12, 12).");
  }
  peer.set("model.patch_stride", strides.front(), path);
  // fast-reid resizes the published positions once, and trains them at the input's size.
  std::vector<Index> grid = peer.integers("INPUT.SIZE_TRAIN", {256, 128});
  if (grid.size() != 2 || std::ranges::min(grid) < kPatch) {
    peer.refuse("INPUT.SIZE_TRAIN", "A ViT needs [height, width], each of at least 16.");
  }
  for (Index& side : grid) side = (side - kPatch) / strides.front() + 1;
  peer.set("model.position_grid", grid, "INPUT.SIZE_TRAIN");
  peer.set("model.position_resize", "bilinear");
}

Architecture import_vit(PeerConfig& peer) {
  constexpr Index kWidth = 768;
  const bool small =
      peer.choice(kDepthPath, "base", {{"base", "base"}, {"small", "small"}}) == "small";
  peer.set("model.backbone", "vit_base", kDepthPath);
  peer.set("model.norm_epsilon", 1e-6);
  if (small) {
    // It is timm's first small ViT, which is as wide as the base model.
    peer.set("model.depth", 8, kDepthPath);
    peer.set("model.heads", 8, kDepthPath);
    peer.set("model.mlp_ratio", 3, kDepthPath);
    peer.set("model.qkv_bias", false, kDepthPath);
    peer.set("model.score_scale", 1 / std::sqrt(static_cast<double>(kWidth)), kDepthPath);
  }
  import_patches(peer);
  peer.copy("MODEL.BACKBONE.DROP_PATH_RATIO", "model.drop_path", "0.1");
  for (const char* path : {"MODEL.BACKBONE.DROP_RATIO", "MODEL.BACKBONE.ATT_DROP_RATE"}) {
    if (peer.number(path, 0) != 0) peer.refuse(path, "Lockstep's ViT has only DROP_PATH_RATIO.");
  }
  peer.no_effect("MODEL.BACKBONE.SIE_COE", "fast-reid never builds the cameras' embedding");
  peer.uses(false, kBackboneSection, {"LAST_STRIDE", "NORM", "WITH_IBN", "WITH_SE", "WITH_NL"});
  if (small) return {.vit = true, .width = kWidth};
  return {.vit = true,
          .width = kWidth,
          .weights = "google/vit-base-patch16-224",
          .weights_file = "jx_vit_base_p16_224-80ecf9dd.pth"};
}

}  // namespace

void import_norm(PeerConfig& peer, const std::string& section, const std::string& key) {
  const std::string path = section + ".NORM";
  const std::string kind = peer.choice(path, "BN",
                                       {{"BN", "batch"},
                                        {"syncBN", "batch"},
                                        {"GhostBN", "ghost"},
                                        {"FrozenBN", "frozen"},
                                        {"GN", "group"}});
  const bool ghost = kind == "ghost";
  peer.set(key, ghost ? "batch" : kind, path);
  if (peer.old() && peer.uses(ghost, section, {"NORM_SPLIT"})) {
    peer.require(section + ".NORM_SPLIT", {"1"},
                 "GhostBN would split each GPU's share of the batch, and every batch norm here "
                 "spans the global batch. Make it 1.");
  }
  if (ghost) peer.note(path + " is GhostBN with one split, which is a batch norm.");
}

Architecture import_backbone(PeerConfig& peer) {
  Meanings kinds{{"build_resnet_backbone", "resnet"}};
  // In 2020, ResNeSt was another network, with IBN and non-local blocks and without dilation.
  if (!peer.old()) {
    kinds.insert(kinds.end(),
                 {{"build_resnest_backbone", "resnest"},
                  {"build_osnet_backbone", "osnet"},
                  {"build_vit_backbone", "vit"},
                  // FastDistill's only moves each block's last ReLU into the next block.
                  {"build_resnet_backbone_distill", "resnet"}});
  }
  const std::string kind = peer.choice("MODEL.BACKBONE.NAME", "build_resnet_backbone", kinds);
  if (kind == "vit") return import_vit(peer);
  import_norm(peer, kBackboneSection, "model.norm");
  if (!peer.old()) {
    peer.uses(false, kBackboneSection,
              {"SIE_COE", "STRIDE_SIZE", "DROP_PATH_RATIO", "DROP_RATIO", "ATT_DROP_RATE"});
  }
  if (kind == "resnest") return import_resnest(peer);
  return kind == "osnet" ? import_osnet(peer) : import_resnet(peer);
}

}  // namespace lockstep::importers::fast_reid
