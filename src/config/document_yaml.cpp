#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/config/document.hpp"

#include "config/yaml.hpp"

namespace lockstep::config {
namespace {

constexpr std::size_t kMaxExpandedBytes = 16 * kMaxConfigBytes;

std::string tag_of(const YAML::Node& yaml) {
  constexpr std::string_view kStandard = "tag:yaml.org,2002:";
  const std::string& tag = yaml.Tag();
  if (tag.starts_with('!')) return tag.substr(1);
  // The standard's own types say no more than the node's kind does.
  const bool foreign = tag.starts_with(kStandard) && tag.find('/') != std::string::npos;
  return foreign ? tag.substr(kStandard.size()) : "";
}

class Converter {
 public:
  /// Without `lines`, every origin is `source` itself.
  Converter(std::string_view source, bool lines) : source_(source), lines_(lines) {}

  /// `place` is the node whose line counts: in a map, the key.
  Node convert(const YAML::Node& yaml, const YAML::Node& place, int depth) {
    Node node{.origin = origin_of(place), .tag = tag_of(yaml)};
    bytes_ += yaml.Scalar().size() + place.Scalar().size() + node.tag.size();
    if (depth > kMaxNesting) {
      throw BadInput("{}: values nest more than {} deep.", node.origin, kMaxNesting);
    }
    if (++nodes_ > kMaxNodes || bytes_ > kMaxExpandedBytes) {
      throw BadInput("{}: a config holds at most {} values in {} MiB, counting those of aliases.",
                     node.origin, kMaxNodes, kMaxExpandedBytes >> 20U);
    }
    if (yaml.IsScalar() && (node.tag.empty() || !yaml.Scalar().empty())) {
      node.kind = Node::Kind::scalar;
      node.text = yaml.Scalar();
    } else if (yaml.IsSequence()) {
      node.kind = Node::Kind::list;
      for (const YAML::Node& item : yaml) node.children.push_back(convert(item, item, depth + 1));
    } else if (yaml.IsMap()) {
      node.kind = Node::Kind::map;
      fill_map(node, yaml, depth);
    }
    return node;
  }

 private:
  std::string origin_of(const YAML::Node& place) const {
    if (!lines_) return std::string(source_);
    return fmt::format("{}:{}", source_, std::max(place.Mark().line, 0) + 1);
  }

  void fill_map(Node& map, const YAML::Node& yaml, int depth) {
    std::vector<Node> inherited;
    for (const auto& pair : yaml) {
      Node entry = convert(pair.second, pair.first, depth + 1);
      if (!pair.first.IsScalar()) throw BadInput("{}: a key must be a word.", entry.origin);
      entry.key = pair.first.Scalar();
      if (entry.key != "<<") {
        map.add(std::move(entry));
      } else if (entry.is_list()) {
        std::ranges::move(entry.children, std::back_inserter(inherited));
      } else {
        inherited.push_back(std::move(entry));
      }
    }
    for (Node& other : inherited) {
      if (!other.is_map()) throw BadInput("{}: `<<` takes a map, or a list of maps.", other.origin);
      for (Node& entry : other.children) {
        if (map.find(entry.key) == nullptr) map.add(std::move(entry));
      }
    }
  }

  std::string_view source_;
  bool lines_;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

Node parse_document(const std::string& yaml, std::string_view source) {
  const YAML::Node root = load_yaml(yaml, source);
  return Converter(source, true).convert(root, root, 0);
}

Node Assignment::value() const {
  const std::string origin = "--set";
  if (auto literal = parse_literal(text, origin)) return std::move(*literal);
  if (text == "null" || text == "~") return {.origin = origin};
  if (text.find_first_of("[{") != 0) return Node::scalar(text, origin);
  const YAML::Node root = load_yaml(text, "--set " + key);
  return Converter(origin, false).convert(root, root, 0);
}

}  // namespace lockstep::config
