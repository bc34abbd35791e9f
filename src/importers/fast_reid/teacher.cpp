#include "lockstep/base/error.hpp"
#include "lockstep/config/values.hpp"
#include "lockstep/tasks/distillation.hpp"

#include "importers/fast_reid/config.hpp"
#include "importers/fast_reid/importer.hpp"

namespace lockstep::importers::fast_reid {
namespace {

/// Whether a key of the teacher's recipe bears on what its weights compute.
bool describes_teacher(const std::string& key) {
  if (key == "model.weights" || key == "model.drop_path") return false;
  return key.starts_with("model.") || key == "image.mean" || key == "image.std";
}

/// `distill.settings`, from a recipe of ours or a config of fast-reid's.
Imported read_teacher(const std::filesystem::path& path) {
  ConfigFile file{.path = path};
  const Importer* peer = identify(file);
  config::Settings own = peer != nullptr ? peer->translate(file, {.evaluating = true}).settings
                                         : config::parse_yaml(file.text, path.string());
  if (peer != nullptr) own.push_back({"task", {.items = {peer->task}}});
  config::Value list{.list = true};
  for (const auto& [key, value, origin] : own) {
    if (key == "task" && value.items != std::vector<std::string>{"reid"}) {
      throw BadInput("{} describes no re-identification model, so that cannot be the teacher.",
                     path.string());
    }
    if (!describes_teacher(key) || value.is_null()) continue;
    const std::string items = config::join(value.items, ",");
    list.items.push_back(key + '=' + (value.list ? '[' + items + ']' : items));
  }
  return {.settings = {{tasks::kTeacherSettingsKey, std::move(list), path.string()}}};
}

}  // namespace

void import_teachers(PeerConfig& peer, const ConfigFile& file) {
  const std::string config = "KD.MODEL_CONFIG";
  const std::string weights = "KD.MODEL_WEIGHTS";
  peer.set("distill.weight", 1, "MODEL.META_ARCHITECTURE");
  if (peer.enables("KD.EMA", {"MOMENTUM"})) {
    peer.copy("KD.EMA.MOMENTUM", "distill.momentum", "0.999");
  }
  const std::vector<std::string> configs = peer.texts(config);
  const std::vector<std::string> files = peer.texts(weights);
  if (configs.size() > 1) peer.refuse(config, "Name one teacher; KD.EMA may be a second.");
  if (files.size() != configs.size()) {
    peer.refuse(files.empty() ? config : weights,
                "KD.MODEL_CONFIG and KD.MODEL_WEIGHTS must name one file each.");
  }
  if (configs.empty()) return;
  peer.set("distill.recipe", file.locate(configs.front()).string(), config);
  peer.set("distill.teacher", file.locate(files.front()).string(), weights);
}

Inclusion inclusion() {
  return {.task = "reid", .key = "distill.recipe", .read = read_teacher};
}

}  // namespace lockstep::importers::fast_reid
