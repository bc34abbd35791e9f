#include "lockstep/io/hub.hpp"

#include <cstdlib>
#include <optional>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/weights.hpp"

#include "io/hub/model.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> path_variable(const char* name) {
  const auto value = environment(name);
  const auto home = environment("HOME");
  if (value && home && value->starts_with("~/")) return *home + value->substr(1);
  return value;
}

bool flag_variable(const char* name) {
  const std::string value = lower_case(environment(name).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// Empty if it cannot be read: a cache shared among users may hold another's token.
std::string contents_if_any(const fs::path& path) {
  try {
    return std::string(trimmed(read_file(path), "\r\n"));
  } catch (const BadInput&) {
    return "";
  }
}

// By one of the usual names, or else the only weights file in the folder.
std::optional<fs::path> weights_in(const fs::path& folder) {
  std::error_code absent;
  for (const std::string_view name : {hub::kWeightsFile, hub::kPickledFile}) {
    if (fs::exists(folder / name, absent)) return folder / name;
  }
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder, absent)) {
    if (names_weights(file.string()) && fs::exists(file, absent)) files.push_back(file);
  }
  return files.size() == 1 ? std::optional(files.front()) : std::nullopt;
}

// The revision itself if the cache knows no commit for it.
std::string cached_commit(const hub::Model& model, const HubOptions& options) {
  const std::string ref = contents_if_any(model.folder(options) / "refs" / model.revision);
  return hub::is_plain_name(ref) ? ref : model.revision;
}

std::optional<fs::path> cached(const hub::Model& model, const HubOptions& options) {
  return weights_in(model.snapshot(options, cached_commit(model, options)).parent_path());
}

// A password gives access to a file and does not choose it, and the cache's names are no secret.
std::string without_login(std::string url) {
  const std::size_t start = url.find("//") + 2;
  const std::size_t at = url.rfind('@', url.find_first_of("/?#", start));
  return at == std::string::npos ? url : url.erase(start, at + 1 - start);
}

fs::path url_weights(const std::string& url, const HubOptions& options) {
  const std::string name = fs::path(url.substr(0, url.find_first_of("?#"))).filename();
  fs::path file = options.downloads / Hasher().add(without_login(url)).hex() /
                  (hub::is_plain_name(name) ? name : "weights");
  std::error_code absent;
  if (fs::exists(file, absent)) return file;
  // PyTorch caches by name alone, which only a hash in the name makes safe.
  const hub::Digest digest = hub::Digest::in_name(name);
  for (const char* folder : {"hub/checkpoints", "checkpoints"}) {
    fs::path theirs = options.torch_home / folder / name;
    if (digest.start.empty() || !fs::is_regular_file(theirs, absent)) continue;
    if (digest.fits(InputFile(theirs))) return theirs;
  }
  if (url.find(kHiddenSecret) != std::string::npos) {
    throw BadInput(
        "{} lacks its password or token, which a run does not store. Give the whole address "
        "again, as with --set model.weights=ADDRESS",
        url);
  }
  if (options.offline) {
    throw BadInput("{} is not in the cache, and HF_HUB_OFFLINE forbids downloading it. {}", url,
                   hub::how_to_bring(url));
  }
  hub::download(url, digest, file, options);
  return file;
}

}  // namespace

HubOptions HubOptions::from_environment() {
  const auto chosen_home = path_variable("HF_HOME");
  const fs::path home = chosen_home ? *chosen_home : user_cache_dir() / "huggingface";
  HubOptions options;
  options.cache = path_variable("HF_HUB_CACHE")
                      .value_or(path_variable("HUGGINGFACE_HUB_CACHE").value_or(home / "hub"));
  options.downloads = user_cache_dir() / "lockstep" / "weights";
  options.torch_home = path_variable("TORCH_HOME").value_or(user_cache_dir() / "torch");
  options.endpoint = environment("HF_ENDPOINT").value_or(options.endpoint);
  while (options.endpoint.ends_with('/')) options.endpoint.pop_back();
  options.offline = flag_variable("HF_HUB_OFFLINE");

  if (!flag_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    const auto token = environment("HF_TOKEN");
    options.token = token
                        ? std::string(trimmed(*token, "\r\n"))
                        : contents_if_any(path_variable("HF_TOKEN_PATH").value_or(home / "token"));
  }
  const std::string timeout = environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or("");
  if (const long seconds = std::strtol(timeout.c_str(), nullptr, 10); seconds > 0) {
    options.stall_limit = std::chrono::seconds(seconds);
  }
  return options;
}

bool is_hub_name(std::string_view text) {
  const std::string lower = lower_case(std::string(text));
  return hub::Model::parse(text) && !names_weights(text) && !lower.ends_with(".h5") &&
         !lower.ends_with(".onnx");
}

bool is_url(std::string_view text) {
  return text.starts_with("https://") || text.starts_with("http://");
}

fs::path hub_weights(std::string_view name, const HubOptions& options) {
  const auto model = hub::Model::parse(name);
  if (!model) {
    throw BadInput("'{}' is not a Hugging Face name, such as timm/resnet50.a1_in1k", name);
  }
  if (const auto path = cached(*model, options)) return *path;
  if (options.offline) {
    throw BadInput("{} is not in the cache, and HF_HUB_OFFLINE forbids downloading it. {}", name,
                   hub::how_to_bring(*model, options));
  }
  return hub::download(*model, options);
}

fs::path find_weights(const std::string& file_or_name, const HubOptions& options) {
  if (is_url(file_or_name)) return url_weights(file_or_name, options);
  fs::path path = file_or_name;
  std::error_code absent;
  if (fs::is_directory(path, absent)) path = weights_in(path).value_or(path / hub::kWeightsFile);
  if (fs::exists(path, absent)) return path;
  if (is_hub_name(file_or_name)) return hub_weights(file_or_name, options);
  throw BadInput(
      "there is no weights file {}. Give a file, an address, a Hugging Face name such as "
      "timm/resnet50.a1_in1k, or none",
      path.string());
}

bool has_cached_weights(std::string_view name, const HubOptions& options) {
  const auto model = hub::Model::parse(name);
  return model && cached(*model, options);
}

std::optional<fs::path> find_beside_weights(const std::string& file_or_name,
                                            const std::string& name, const HubOptions& options) {
  std::error_code absent;
  if (const fs::path path = file_or_name; fs::exists(path, absent)) {
    const fs::path file = (fs::is_directory(path, absent) ? path : path.parent_path()) / name;
    return fs::is_regular_file(file, absent) ? std::optional(file) : std::nullopt;
  }
  auto model = hub::Model::parse(file_or_name);
  if (!model || !is_hub_name(file_or_name)) return std::nullopt;
  model->file = name;
  const std::string commit = cached_commit(*model, options);
  if (fs::exists(model->snapshot(options, commit), absent)) return model->snapshot(options, commit);
  if (fs::exists(model->absence(options, commit), absent)) return std::nullopt;
  if (options.offline) {
    throw BadInput(
        "the {} of {} is not in the cache, and HF_HUB_OFFLINE forbids downloading it. On a host "
        "with internet, such as a login node, run `lockstep download RECIPE`. This host looks in "
        "{}",
        name, file_or_name, options.cache.string());
  }
  // The branch may have moved since its weights were cached.
  if (cached(*model, options)) model->revision = commit;
  return hub::download_if_any(*model, options);
}

}  // namespace lockstep::io
