#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "lockstep/config/translator.hpp"

namespace lockstep::importers::fast_reid {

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

  /// Reads three values from 0 to 255, and sets `key` to them with white as 1.
  void copy_colour(const std::string& path, const std::string& key, std::vector<double> fallback);

 private:
  bool old_ = false;
};

struct Architecture {
  bool mgn = false;
  Index depth = 0;
  bool ibn = false;
  bool squeeze_excite = false;
};

/// MODEL, but for weights and freezing.
Architecture import_model(PeerConfig& peer);
/// INPUT, DATALOADER, and the pixels' mean and deviation.
void import_input(PeerConfig& peer);
/// SOLVER, and what is frozen.
void import_solver(PeerConfig& peer, const Architecture& architecture);

}  // namespace lockstep::importers::fast_reid
