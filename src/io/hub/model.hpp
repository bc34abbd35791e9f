#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/io/hub.hpp"

#include "io/hub/digest.hpp"

namespace lockstep::io::hub {

inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kPickledFile = "pytorch_model.bin";

/// Whether `text` is safe both as a file's name and as a step of a URL's path.
bool is_plain_name(std::string_view text);

struct Model {
  /// `owner/model`.
  std::string repository;
  /// A branch, a tag or a commit.
  std::string revision;
  std::string file{kWeightsFile};

  static std::optional<Model> parse(std::string_view name);

  /// Holds blobs/<etag>, snapshots/<commit>/<file> linked to them, and refs/<revision>.
  std::filesystem::path folder(const HubOptions& options) const;
  std::filesystem::path snapshot(const HubOptions& options, const std::string& commit) const;
  /// An empty file, by which the cache remembers that the commit lacks `file`.
  std::filesystem::path absence(const HubOptions& options, const std::string& commit) const;
  std::string url(const HubOptions& options) const;
  /// The address of the model's description in JSON, which names its files.
  std::string listing_url(const HubOptions& options) const;
};

/// Puts the model's weights into the cache, and returns their path there.
std::filesystem::path download(Model model, const HubOptions& options);

/// The same for the model's `file`, if the repository has it.
std::optional<std::filesystem::path> download_if_any(const Model& model, const HubOptions& options);

/// Puts what is at `url` into `file`, completely or not at all.
void download(const std::string& url, const Digest& digest, const std::filesystem::path& file,
              const HubOptions& options);

/// A sentence for the user of a host without internet.
std::string how_to_bring(const Model& model, const HubOptions& options);
std::string how_to_bring(const std::string& url);

}  // namespace lockstep::io::hub
