#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/config/document.hpp"
#include "lockstep/config/settings.hpp"

namespace lockstep::importers {

/// A file that was named as RECIPE. Only rank 0 sees one, so an importer may read further files.
struct ConfigFile {
  std::filesystem::path path;
  std::string text;
  /// The text as YAML, laid over its bases. Null unless it is a valid YAML map.
  config::Node document;

  /// A path written in the file. Peers take these from the folder that they are started in, so it
  /// is sought from ours, and then from each folder above the file.
  std::filesystem::path locate(const std::string& written) const;
};

/// What the command line adds to a peer's config.
struct ImportRequest {
  /// The overrides that name none of our keys, for the importer to apply or refuse.
  std::vector<config::Assignment> overrides;
  /// The overrides that name our keys. They are applied to what the importer gives.
  config::Settings our_overrides;
  /// The names of the task's keys, for suggestions.
  std::vector<std::string> our_keys;
  /// Whether the command is `eval`, for which a peer may name other weights and data.
  bool evaluating = false;
  /// Whether the command is `train`, which alone refuses a config that is unfit to train by.
  bool training = false;

  /// Whether one of `our_overrides` is of this key.
  bool sets(const std::string& key) const;
  /// The value that `our_overrides` give a key that counts something; none if they leave it alone
  /// or clear it.
  std::optional<Index> count(const std::string& key) const;
};

struct Imported {
  /// In our keys, without `task`. They refer to no file but that of `model.weights`.
  config::Settings settings;
  /// Sentences for the log: above all, which keys have no effect.
  std::vector<std::string> notes;
  /// The defaults of --data and --out; empty for none.
  std::filesystem::path data;
  std::filesystem::path out;
};

/// Lets a peer's config serve as a recipe. To add one, list it in src/importers/importer.cpp.
struct Importer {
  /// The program, as its users call it.
  std::string peer;
  std::string task;
  /// Whether the file's content is a config of this peer.
  bool (*recognises)(const ConfigFile&) = nullptr;
  /// File extensions in lower case, as ".cfg". They decide when no importer recognises the content.
  std::vector<std::string> extensions;
  Imported (*translate)(const ConfigFile&, const ImportRequest&) = nullptr;
};

/// A key of our own recipes that names a file. On loading, what the file says takes the key's
/// place, so that the resolved recipe needs the file no more; the recipe's own keys prevail over
/// it. The task declares the key as optional text, and never finds it set.
struct Inclusion {
  std::string task;
  std::string key;
  /// Gives settings and notes.
  Imported (*read)(const std::filesystem::path& file) = nullptr;
};

const std::vector<Importer>& all_importers();
const std::vector<Inclusion>& inclusions();

/// Reads `file.path` into the rest of `file`, and says whose config it is: null for our own.
const Importer* identify(ConfigFile& file);

}  // namespace lockstep::importers
