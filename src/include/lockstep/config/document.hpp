#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::config {

inline constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20U;
/// Limits on a document, since aliases and names let a small file describe a huge or endless tree.
inline constexpr int kMaxNesting = 32;
inline constexpr std::size_t kMaxNodes = 100'000;

/// A value in another program's config, with all that it holds.
struct Node {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  /// A scalar's text as it was written, without quotes.
  std::string text;
  /// "FILE:LINE" or "--set".
  std::string origin;
  /// The YAML tag without its marks: "LinearWarmup" or "python/tuple".
  std::string tag;
  /// The node's name, if it is an entry of a map.
  std::string key;
  /// The items of a list or a map, in the order written.
  std::vector<Node> children;

  static Node scalar(std::string text, std::string origin);

  bool is_null() const { return kind == Kind::null; }
  bool is_scalar() const { return kind == Kind::scalar; }
  bool is_list() const { return kind == Kind::list; }
  bool is_map() const { return kind == Kind::map; }

  /// A path is dotted, and counts the items of a list from 0: "Reader.transforms.2.size". Null if
  /// there is nothing at it.
  const Node* find(std::string_view path) const;
  Node* find(std::string_view path);

  /// Adds an entry to a map. Throws BadInput if its key is there already, with another value.
  void add(Node entry);
  /// Replaces what is at `path`, and makes the maps that lead to it.
  void set(std::string_view path, Node value);
  /// Takes in a later document: maps merge, and anything else replaces.
  void merge(Node later);

  /// On one line, for messages.
  std::string spelling() const;
  /// The number of nodes in this tree, the root included.
  std::size_t count() const;
};

/// YAML with anchors, `<<` and tags. `source` names it in origins and messages.
Node parse_document(const std::string& yaml, std::string_view source);

/// `document`, which was read from `file`, laid over the files that its `_BASE_` or `_READER_`
/// names: a path or a list of them, relative to `file`, which may have bases themselves.
Node with_bases(Node document, const std::filesystem::path& file);

/// A path as a config gives it, with any backslashes and `~/`.
std::filesystem::path written_path(std::string text);

/// What a dotted name stands for in a Python expression or f-string; null if it is unknown.
using Names = std::function<const Node*(const std::string& name)>;

/// The Python literal at `position` in `code`, which is moved past it: a number, string, tuple,
/// list, dict, True, False, None or one of `names`. Tuples become lists. Nothing is executed, and
/// anything else is BadInput with its line in `source`.
Node read_literal(std::string_view code, std::size_t& position, std::string_view source,
                  const Names& names = {});

/// The value of `text`, if the whole of it is a Python literal. `1, 2` is a tuple.
std::optional<Node> parse_literal(std::string_view text, const std::string& origin);

/// A `KEY=VALUE` of the command line.
struct Assignment {
  std::string key;
  std::string text;

  /// The text as a Python literal, else as a YAML list or map, else as it stands.
  Node value() const;
};

/// Throws BadInput if there is no key or no `=`.
Assignment parse_assignment(std::string_view assignment);

}  // namespace lockstep::config
