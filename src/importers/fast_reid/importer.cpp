#include "importers/fast_reid/importer.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "lockstep/data/layouts/reid/identities.hpp"
#include "lockstep/io/files.hpp"

#include "importers/fast_reid/config.hpp"

namespace lockstep::importers::fast_reid {
namespace {

namespace fs = std::filesystem;

bool recognises(const ConfigFile& file) {
  constexpr std::array kSections{"MODEL", "SOLVER",     "INPUT",     "DATASETS",
                                 "TEST",  "DATALOADER", "OUTPUT_DIR"};
  return std::ranges::any_of(kSections,
                             [&](const char* name) { return file.document.find(name) != nullptr; });
}

void import_evaluation(PeerConfig& peer) {
  peer.copy("TEST.EVAL_PERIOD", peer.by_schema("eval_every", "eval_every_epochs"),
            peer.by_schema("50", "20"));
  peer.copy("TEST.METRIC", "eval.distance", "cosine");
  peer.copy("TEST.FLIP.ENABLED", "eval.flip");
  peer.copy("TEST.AQE.ENABLED", "eval.aqe.enabled");
  peer.copy("TEST.AQE.QE_K", "eval.aqe.k", "5");
  peer.copy("TEST.AQE.ALPHA", "eval.aqe.alpha", "3");
  peer.copy("TEST.AQE.QE_TIME", "eval.aqe.rounds", "1");
  peer.copy("TEST.RERANK.ENABLED", "eval.rerank.enabled");
  peer.copy("TEST.RERANK.K1", "eval.rerank.k1", "20");
  peer.copy("TEST.RERANK.K2", "eval.rerank.k2", "6");
  peer.copy("TEST.RERANK.LAMBDA", "eval.rerank.lambda", "0.3");
  if (peer.enables("TEST.PRECISE_BN", {"DATASET", "NUM_ITER"})) {
    peer.copy("TEST.PRECISE_BN.NUM_ITER", "precise_bn.batches", "300");
    peer.no_effect("TEST.PRECISE_BN.DATASET", "precise BN takes batches of the training set");
  }
  peer.no_effect("TEST.IMS_PER_BATCH", "evaluation has chunks of a fixed size");
  if (peer.flag("TEST.ROC.ENABLED", false)) {
    peer.no_effect("TEST.ROC.ENABLED", "Lockstep reports CMC, mAP and mINP");
  }
}

/// Sets `key`, and returns its names; none if there is a reason why they are `unused`.
std::vector<std::string> import_names(PeerConfig& peer, const std::string& path,
                                      const std::string& key, const std::string& unused) {
  if (!unused.empty()) {
    peer.no_effect(path, unused);
    return {};
  }
  std::vector<std::string> names = peer.texts(path, {"Market1501"});
  peer.set(key, names, path);
  return names;
}

/// Returns the folder of datasets, or the place in it of one that it lacks.
fs::path import_datasets(PeerConfig& peer, const ConfigFile& file, const ImportRequest& request) {
  constexpr const char* kReplaced = "the command line names the datasets";
  const std::string own = request.sets("data.train") ? kReplaced : "";
  std::vector<std::string> names = import_names(peer, "DATASETS.NAMES", "data.train",
                                                request.evaluating ? "nothing is trained" : own);
  const std::vector<std::string> tests = import_names(peer, "DATASETS.TESTS", "data.test",
                                                      request.sets("data.test") ? kReplaced : own);
  if (!tests.empty()) names.push_back(tests.front());
  peer.copy("DATASETS.COMBINEALL", "data.combine_all");
  fs::path root = file.locate(io::environment("FASTREID_DATASETS").value_or("datasets"));
  for (const std::string& name : names) {
    if (!data::holds_identities(root, name)) return root / name;
  }
  return root;
}

/// Where the backbone starts when PRETRAIN is on.
void import_pretraining(PeerConfig& peer, const ConfigFile& file, const Architecture& model) {
  const std::string pretrain = "MODEL.BACKBONE.PRETRAIN";
  const std::string path = "MODEL.BACKBONE.PRETRAIN_PATH";
  const fs::path given = file.locate(peer.text(path, ""));
  std::error_code ignored;
  const bool absent = !given.empty() && !fs::exists(given, ignored);
  if (absent && given.filename() == model.weights_file) {
    peer.note(fmt::format("{} names no file of this host, but those weights are {}.", path,
                          model.weights));
  } else if (!given.empty()) {
    peer.set("model.weights", given.string(), path);
    if (absent && !model.weights.empty()) {
      peer.note(fmt::format(
          "{0} names no file of this host. For the published ImageNet weights, add {0} ''.", path));
    }
    return;
  }
  if (model.weights.empty()) {
    peer.refuse(pretrain,
                "This backbone has no published weights: name a file in PRETRAIN_PATH, or turn "
                "PRETRAIN off.");
  }
  peer.set("model.weights", model.weights, pretrain);
}

void import_weights(PeerConfig& peer, const ConfigFile& file, const ImportRequest& request,
                    const Architecture& architecture) {
  const std::string whole = "MODEL.WEIGHTS";
  const std::string pretrain = "MODEL.BACKBONE.PRETRAIN";
  const std::string backbone = "MODEL.BACKBONE.PRETRAIN_PATH";
  const bool has_whole = !peer.text(whole, "").empty();
  if (has_whole) peer.set("model.weights", file.locate(peer.text(whole, "")).string(), whole);
  if (has_whole || request.evaluating || request.sets("model.weights")) {
    for (const std::string& path : {pretrain, backbone}) {
      peer.no_effect(path, "other weights are loaded");
    }
  } else if (peer.uses(peer.flag(pretrain, peer.old()), "MODEL.BACKBONE", {"PRETRAIN_PATH"})) {
    import_pretraining(peer, file, architecture);
  }
}

/// The file's own batch and rate, so that `train` can tell when overrides change only one.
void import_tuning(PeerConfig& peer, const ConfigFile& file) {
  config::ConfigTranslator written(file.document, file.path.string());
  const double rate = written.number("SOLVER.BASE_LR", 3e-4);
  peer.set("tuned_for.batch", written.integer("SOLVER.IMS_PER_BATCH", 64), "SOLVER.IMS_PER_BATCH");
  if (rate > 0) peer.set("tuned_for.lr", rate, "SOLVER.BASE_LR");
}

Imported translate(const ConfigFile& file, const ImportRequest& request) {
  PeerConfig peer(file.document, file.path.string(), request.overrides);
  peer.note(fmt::format("Its schema is {}. BN and syncBN both span the global batch.",
                        peer.by_schema("that of 2020", "the current one")));
  const Architecture architecture = import_model(peer);
  import_weights(peer, file, request, architecture);
  if (!peer.old() && peer.uses(architecture.distils && !request.evaluating, "KD",
                               {"MODEL_CONFIG", "MODEL_WEIGHTS", "EMA.ENABLED", "EMA.MOMENTUM"})) {
    import_teachers(peer, file);
  }
  import_input(peer);
  import_solver(peer, architecture);
  import_evaluation(peer);
  import_tuning(peer, file);
  peer.no_effect("MODEL.DEVICE", "--device chooses it");
  peer.no_effect("CUDNN_BENCHMARK", "algorithms are never chosen by timing");

  Imported imported{.data = import_datasets(peer, file, request),
                    .out = config::written_path(peer.text("OUTPUT_DIR", "logs"))};
  config::ConfigTranslator::Result result = peer.close(request.our_keys);
  imported.settings = std::move(result.settings);
  imported.notes = std::move(result.notes);
  return imported;
}

}  // namespace

Importer importer() {
  return {.peer = "fast-reid", .task = "reid", .recognises = recognises, .translate = translate};
}

}  // namespace lockstep::importers::fast_reid
