#include "lockstep/importers/importer.hpp"

#include <algorithm>
#include <exception>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/io/text.hpp"

#include "importers/darknet/importer.hpp"
#include "importers/fast_reid/importer.hpp"
#include "importers/paddle/importer.hpp"
#include "importers/pytorchocr/importer.hpp"

namespace lockstep::importers {

namespace fs = std::filesystem;

const std::vector<Importer>& all_importers() {
  static const std::vector<Importer> all{
      // One line each.
      darknet::importer(),
      paddle::importer(),
      fast_reid::importer(),
      pytorchocr::importer(),
  };
  return all;
}

const std::vector<Inclusion>& inclusions() {
  static const std::vector<Inclusion> all{
      // One line each.
      darknet::inclusion(),
      fast_reid::inclusion(),
  };
  return all;
}

fs::path ConfigFile::locate(const std::string& written) const {
  fs::path given = config::written_path(written);
  std::error_code ignored;
  if (given.empty() || given.is_absolute() || fs::exists(given, ignored)) return given;
  for (fs::path folder = fs::absolute(path).lexically_normal().parent_path();
       folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / given, ignored)) return (folder / given).lexically_normal();
  }
  return given;
}

bool ImportRequest::sets(const std::string& key) const {
  return std::ranges::count(our_overrides, key, &config::Setting::key) > 0;
}

std::optional<Index> ImportRequest::count(const std::string& key) const {
  config::Settings given = our_overrides;
  std::erase_if(given, [&](const config::Setting& setting) { return setting.key != key; });
  const config::Recipe value({config::integer(key, config::kOptional, "").at_least(1)}, {}, given);
  return value.has(key) ? std::optional(value.integer(key)) : std::nullopt;
}

const Importer* identify(ConfigFile& file) {
  file.text = io::read_text(file.path, config::kMaxConfigBytes);
  config::Node document;
  // A YAML error matters only if the file turns out to be meant as YAML.
  std::exception_ptr not_yaml;
  try {
    document = config::parse_document(file.text, file.path.string());
  } catch (const BadInput&) {
    not_yaml = std::current_exception();
  }
  if (document.find("task") != nullptr) return nullptr;
  if (document.is_map()) file.document = config::with_bases(std::move(document), file.path);

  for (const Importer& importer : all_importers()) {
    if (importer.recognises(file)) return &importer;
  }
  const std::string extension = lower_case(file.path.extension());
  for (const Importer& importer : all_importers()) {
    if (std::ranges::count(importer.extensions, extension) > 0) return &importer;
  }
  if (not_yaml) std::rethrow_exception(not_yaml);
  return nullptr;
}

}  // namespace lockstep::importers
