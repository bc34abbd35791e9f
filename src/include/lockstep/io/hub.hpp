#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::io {

struct HubOptions {
  /// Laid out as huggingface_hub's, so that each uses what the other has downloaded.
  std::filesystem::path cache;
  /// For files that are named by their address.
  std::filesystem::path downloads;
  /// PyTorch's cache, where such a file may be already.
  std::filesystem::path torch_home;
  std::string endpoint = "https://huggingface.co";
  /// Sent to the endpoint alone, never to where it redirects.
  std::string token;
  bool offline = false;
  /// How long a connection may stay silent.
  std::chrono::seconds stall_limit{30};
  int retries = 5;
  /// The pause before the first retry. It doubles, up to 8 times this.
  std::chrono::milliseconds first_pause{1000};
  /// Called as a download starts and proceeds; `total` is 0 if unknown. It may throw to end it.
  std::function<void(std::uint64_t done, std::uint64_t total)> progress;
  /// Called often during a pause: first with a sentence for the user, and then with none. It may
  /// throw too.
  std::function<void(const std::string& sentence)> pausing;

  /// From HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME, TORCH_HOME, HF_ENDPOINT, HF_TOKEN or the token
  /// file, HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT. Proxy and certificate variables always
  /// apply.
  static HubOptions from_environment();
};

/// Whether `text` is `owner/model` or `owner/model@revision`, and does not end as weight files do.
bool is_hub_name(std::string_view text);

/// Whether `text` starts with http:// or https://.
bool is_url(std::string_view text);

/// The model's model.safetensors, or else its pytorch_model.bin, or else its only weights file, in
/// the cache, downloaded first if it is not there. A cached copy is used without asking the network
/// for a newer one. Call it on one rank.
std::filesystem::path hub_weights(std::string_view name,
                                  const HubOptions& options = HubOptions::from_environment());

/// The file that `model.weights` names: an existing file, a folder that holds a weights file, an
/// address, which is downloaded once, or else a model on the hub.
std::filesystem::path find_weights(const std::string& file_or_name,
                                   const HubOptions& options = HubOptions::from_environment());

/// Whether `name` is a model on the hub whose weights are in the cache.
bool has_cached_weights(std::string_view name, const HubOptions& options);

/// The file called `name` that lies with those weights, downloaded if need be, but without them.
/// None if there is no such file, as for any address.
std::optional<std::filesystem::path> find_beside_weights(const std::string& file_or_name,
                                                         const std::string& name,
                                                         const HubOptions& options);

}  // namespace lockstep::io
