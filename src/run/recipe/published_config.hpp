#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/config/settings.hpp"
#include "lockstep/io/hub.hpp"

namespace lockstep::run {

/// What timm's or transformers' config says of a model, in our keys.
struct PublishedConfig {
  /// Without `model.backbone` if the model is `unbuilt`.
  config::Settings settings;
  /// What the model is or has that Lockstep cannot build, if anything.
  std::string unbuilt;
  /// A detector's classes, if the config names them.
  std::vector<std::string> classes;
};

class DamagedConfig : public BadInput {
 public:
  using BadInput::BadInput;
};

/// The config that comes with the `weights`, downloaded if need be. None if they have no config of
/// either library. Throws DamagedConfig, or another Error if the hub cannot be asked for it.
std::optional<PublishedConfig> read_published_config(const std::string& weights,
                                                     const io::HubOptions& hub);

}  // namespace lockstep::run
