#include "io/hub/model.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace lockstep::io::hub {
namespace {

std::string with_slashes_as(std::string_view text, std::string_view replacement) {
  std::string result;
  for (const char c : text) result += c == '/' ? replacement : std::string_view(&c, 1);
  return result;
}

bool is_plain_path(std::string_view text) {
  const std::size_t slash = text.find('/');
  return is_plain_name(text.substr(0, slash)) &&
         (slash == std::string_view::npos || is_plain_path(text.substr(slash + 1)));
}

}  // namespace

bool is_plain_name(std::string_view text) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  return !text.empty() && text.size() <= 128 && !text.starts_with('.') &&
         text.find_first_not_of(kAllowed) == std::string_view::npos;
}

std::optional<Model> Model::parse(std::string_view name) {
  const std::size_t at = name.find('@');
  const std::string_view repository = name.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : name.substr(at + 1);
  if (name.size() > 512 || std::ranges::count(repository, '/') != 1 || !is_plain_path(repository) ||
      !is_plain_path(revision)) {
    return std::nullopt;
  }
  return Model{std::string(repository), std::string(revision)};
}

std::filesystem::path Model::folder(const HubOptions& options) const {
  return options.cache / ("models--" + with_slashes_as(repository, "--"));
}

std::filesystem::path Model::snapshot(const HubOptions& options, const std::string& commit) const {
  return folder(options) / "snapshots" / commit / file;
}

std::filesystem::path Model::absence(const HubOptions& options, const std::string& commit) const {
  return folder(options) / ".no_exist" / commit / file;
}

std::string Model::url(const HubOptions& options) const {
  return fmt::format("{}/{}/resolve/{}/{}", options.endpoint, repository,
                     with_slashes_as(revision, "%2F"), file);
}

std::string Model::listing_url(const HubOptions& options) const {
  return fmt::format("{}/api/models/{}/revision/{}", options.endpoint, repository,
                     with_slashes_as(revision, "%2F"));
}

std::string how_to_bring(const std::string& url) {
  return fmt::format(
      "On a host with internet, such as a login node, run `lockstep download RECIPE`; or download "
      "{}, copy it here, and pass --set model.weights=FILE",
      url);
}

std::string how_to_bring(const Model& model, const HubOptions& options) {
  return fmt::format("{}. This host looks in {}", how_to_bring(model.url(options)),
                     options.cache.string());
}

}  // namespace lockstep::io::hub
