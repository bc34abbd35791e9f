#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/io/hub.hpp"

namespace lockstep::io::hub {

inline constexpr std::string_view kWeightsFile = "model.safetensors";

/// Whether `text` is safe both as a file's name and as a step of a URL's path.
bool is_plain_name(std::string_view text);

struct Model {
  /// `owner/model`.
  std::string repository;
  /// A branch, a tag or a commit.
  std::string revision;

  static std::optional<Model> parse(std::string_view name);

  /// Holds blobs/<etag>, snapshots/<commit>/<file> linked to them, and refs/<revision>.
  std::filesystem::path folder(const HubOptions& options) const;
  std::filesystem::path weights(const HubOptions& options, const std::string& commit) const;
  std::string url(const HubOptions& options) const;
};

/// Puts the model's weights into the cache, and returns their path there.
std::filesystem::path download(const Model& model, const HubOptions& options);

/// A sentence for the user of a host without internet.
std::string how_to_bring(const Model& model, const HubOptions& options);

}  // namespace lockstep::io::hub
