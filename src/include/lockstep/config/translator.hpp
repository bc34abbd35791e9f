#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/config/document.hpp"
#include "lockstep/config/key.hpp"
#include "lockstep/config/settings.hpp"

namespace lockstep::config {

/// Turns another program's config into Settings, and sees that none of its keys is dropped: each is
/// read, said to have no effect, or refused. Keys are named by their paths, as in Node::find. A
/// `fallback` is the other program's default, for a key that is absent or null. Whatever does not
/// fit is BadInput, with the file, line and key.
///
///     translator.copy("SOLVER.BASE_LR", "optimizer.lr", "3e-4");
///     translator.set("batch", gpus * translator.integer("Reader.batch_size", 8));
///     translator.no_effect("CUDNN_BENCHMARK", "algorithms are never chosen by timing");
///     translator.require("MODEL.NORM", {"BN", "syncBN"});
class ConfigTranslator {
 public:
  /// `source` names the config where a key has no line. `overrides` are laid over the document.
  ConfigTranslator(Node document, std::string source,
                   const std::vector<Assignment>& overrides = {});

  // Looking at a key, which does not count as reading it.

  const Node& document() const { return document_; }
  /// Whether the key is there and not null.
  bool has(const std::string& path) const;
  /// The paths of what a list or map holds; none for anything else.
  std::vector<std::string> children(const std::string& path) const;
  /// "FILE:LINE (PATH)", to open a message with.
  std::string origin(const std::string& path) const;

  // Reading a key, which accounts for it.

  /// Accounts for everything below `path` as well. Null if it is absent or null.
  const Node* take(const std::string& path);
  std::string text(const std::string& path, const std::string& fallback);
  double number(const std::string& path, double fallback);
  Index integer(const std::string& path, Index fallback);
  bool flag(const std::string& path, bool fallback);
  /// The readers of lists take a single value for a list of one, and flatten lists of lists.
  std::vector<std::string> texts(const std::string& path, std::vector<std::string> fallback = {});
  std::vector<double> numbers(const std::string& path, std::vector<double> fallback = {});
  std::vector<Index> integers(const std::string& path, std::vector<Index> fallback = {});
  /// What the key's word, in any letter case, stands for. Other words are refused as unsupported.
  std::string choice(const std::string& path, const std::string& fallback,
                     const std::vector<std::pair<std::string, std::string>>& meanings);

  // Accounting for a key that is not read: it has no effect, or is refused.

  /// If there is anything at `path`, the notes say that it has no effect. Keys with the same reason
  /// share a note.
  void no_effect(const std::string& path, const std::string& reason);
  /// "ORIGIN: VALUE is not supported. REMEDY"
  [[noreturn]] void refuse(const std::string& path, const std::string& remedy) const;
  /// Refuses the key unless it is absent, null or one of `supported`, such as "1" or "[3, 4]".
  void require(const std::string& path, const std::vector<std::string>& supported,
               const std::string& remedy = "");

  // Writing our keys. `from` is the path that messages about the value will point at. Setting a key
  // again replaces it.

  void set(const std::string& key, Value value, const std::string& from = "");
  template <class T>
  void set(const std::string& key, const T& value, const std::string& from = "") {
    set(key, Value{.items = {spell(value)}}, from);
  }
  template <class T>
  void set(const std::string& key, const std::vector<T>& values, const std::string& from = "") {
    Value list{.list = true};
    for (const T& value : values) list.items.push_back(spell(value));
    set(key, std::move(list), from);
  }
  /// Reads a value or a list, and sets `key` to it. `fallback` is written as for `--set`; if it is
  /// empty, an absent key sets nothing.
  void copy(const std::string& path, const std::string& key, const std::string& fallback = "");

  void note(std::string sentence) { notes_.push_back(std::move(sentence)); }

  struct Result {
    Settings settings;
    std::vector<std::string> notes;
  };
  /// Refuses any key that is not accounted for, and suggests the nearest key that was asked for.
  /// For a key from the command line, it may suggest one of `our_keys` too.
  Result close(const std::vector<std::string>& our_keys = {}) const;

 private:
  static std::string spell(std::string_view value) { return std::string(value); }
  static std::string spell(const char* value) { return value; }
  static std::string spell(bool value) { return value ? "true" : "false"; }
  static std::string spell(int value) { return std::to_string(value); }
  static std::string spell(Index value) { return std::to_string(value); }
  static std::string spell(double value);

  /// The checked items at the key's name; none if it is absent or null.
  std::optional<std::vector<std::string>> read(const Key& key);
  void check(const Node& node, const std::string& path,
             const std::vector<std::string>& our_keys) const;

  Node document_;
  std::string source_;
  std::set<std::string> accounted_;
  /// Reasons, each with its keys.
  std::vector<std::pair<std::string, std::vector<std::string>>> without_effect_;
  Settings settings_;
  std::vector<std::string> notes_;
};

}  // namespace lockstep::config
