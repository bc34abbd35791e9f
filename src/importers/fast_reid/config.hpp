#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/config/translator.hpp"
#include "lockstep/importers/importer.hpp"

namespace lockstep::importers::fast_reid {

/// A config's words, each with what it stands for.
using Meanings = std::vector<std::pair<std::string, std::string>>;

/// A config of fast-reid's, on its way into our keys.
class PeerConfig : public config::ConfigTranslator {
 public:
  /// Throws BadInput if it mixes the two schemas.
  PeerConfig(const config::Node& document, const std::string& source,
             const std::vector<config::Assignment>& overrides);

  /// Whether the schema is that of 2020.
  bool old() const { return old_; }
  /// A name or a default that the schemas differ in.
  std::string by_schema(const char* in_2020, const char* today) const {
    return old_ ? in_2020 : today;
  }

  /// Returns `used`. If it is false, these keys of `section` are noted as having no effect.
  bool uses(bool used, const std::string& section, std::initializer_list<const char*> keys);
  /// As `uses`, with the section's ENABLED for `used`.
  bool enables(const std::string& section, std::initializer_list<const char*> keys);

  /// Reads a flag that is false unless given, and sets `key` to it.
  bool copy_flag(const std::string& path, const std::string& key);
  /// Reads three values from 0 to 255, and sets `key` to them with white as 1.
  void copy_colour(const std::string& path, const std::string& key, std::vector<double> fallback);

 private:
  bool old_ = false;
};

struct Architecture {
  bool mgn = false;
  bool distils = false;
  bool vit = false;
  /// The backbone's last channels.
  Index width = 0;
  /// The backbone's ImageNet weights, as `model.weights` takes them. Empty if none are published.
  std::string weights;
  /// The name under which configs seek those on their authors' disks, if they do.
  std::string weights_file;
};

/// MODEL, but for weights and freezing.
Architecture import_model(PeerConfig& peer);
/// MODEL.BACKBONE, but for weights.
Architecture import_backbone(PeerConfig& peer);
/// Sets `key` from the section's NORM.
void import_norm(PeerConfig& peer, const std::string& section, const std::string& key);
/// KD.
void import_teachers(PeerConfig& peer, const ConfigFile& file);
/// INPUT, DATALOADER, and the pixels' mean and deviation.
void import_input(PeerConfig& peer);
/// SOLVER, and what is frozen.
void import_solver(PeerConfig& peer, const Architecture& architecture);

}  // namespace lockstep::importers::fast_reid
