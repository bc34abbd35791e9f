#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "lockstep/config/translator.hpp"
#include "lockstep/importers/importer.hpp"

namespace lockstep::importers::paddle {

/// One of PaddleDetection's classes, as a config uses it.
struct Module {
  std::string name;
  /// The path of its arguments.
  std::string section;
  /// The path that names it.
  std::string from;

  std::string operator/(const std::string& argument) const { return section + "." + argument; }
};

/// What several sections of a config must agree on.
struct Levels {
  std::vector<Index> strides;
  std::vector<double> anchors;
  std::vector<Index> masks;
};

/// A config on its way to our keys.
struct Translation {
  config::ConfigTranslator translator;
  /// Whether the config is for the static graphs, before PaddleDetection 2.0.
  bool legacy = false;
  /// Our `model.backbone` and `model.neck.kind`.
  std::string backbone;
  std::string neck;
  Levels levels;
  /// The top-level sections that some key has named.
  std::vector<std::string> used;

  /// The class that the key at `path` names, or holds with a `name` or a tag. Without the key it
  /// is `fallback`, which may be empty. Any but the `supported` is refused.
  Module module(const std::string& path, const std::string& fallback,
                const std::vector<std::string>& supported);
  void no_effect(const std::string& section, std::initializer_list<const char*> keys,
                 const std::string& reason);
  /// Refuses the key unless it is absent, or starts with the strides of the levels.
  void require_strides(const std::string& path);
};

void translate_model(Translation& config);
/// Call it after `translate_model`.
void translate_readers(Translation& config);
void translate_training(Translation& config, const ImportRequest& request);

}  // namespace lockstep::importers::paddle
