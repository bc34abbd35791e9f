#pragma once

#include <string>
#include <vector>

#include "lockstep/config/translator.hpp"
#include "lockstep/importers/importer.hpp"

// What PytorchOCR's Python and YAML configs have in common. `at` is a section's path.

namespace lockstep::importers::pytorchocr {

/// One of a dataset's transforms.
struct Transform {
  std::string name;
  /// The paths of its name, and of its arguments.
  std::string named_at;
  std::string arguments;
};

void read_training_transforms(config::ConfigTranslator& translator,
                              const std::vector<Transform>& transforms, const std::string& at);
/// Call it after `read_training_transforms`: both lists must agree on colours.
void read_evaluation_transforms(config::ConfigTranslator& translator,
                                const std::vector<Transform>& transforms,
                                const std::vector<Transform>& training);

/// `name` is the key that names the kind of a section: "type" or "name".
void read_backbone(config::ConfigTranslator& translator, const std::string& at,
                   const std::string& name, bool disables_excitation);
void read_loss(config::ConfigTranslator& translator, const std::string& at, const std::string& name,
               const std::string& alpha);
/// PyTorch's arguments, but for the rate.
void read_optimizer(config::ConfigTranslator& translator, const std::string& at,
                    const std::string& name);

/// Accounts for a key that must be as at `other`.
void require_same(config::ConfigTranslator& translator, const std::string& path,
                  const std::string& other);

/// Sets `key` to `path` as seen from `folder`.
void set_relative(config::ConfigTranslator& translator, const std::string& key,
                  const std::filesystem::path& path, const std::filesystem::path& folder,
                  const std::string& from);

Imported translate_python(const ConfigFile& file, const ImportRequest& request);
Imported translate_yaml(const ConfigFile& file, const ImportRequest& request);

}  // namespace lockstep::importers::pytorchocr
