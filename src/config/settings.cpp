#include "lockstep/config/settings.hpp"

#include <sstream>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/config/document.hpp"

#include "config/yaml.hpp"

namespace lockstep::config {
namespace {

// Aliases let a small file describe a huge or endless tree.
constexpr int kMaxDepth = 8;
constexpr std::size_t kMaxItems = 10'000;
constexpr std::size_t kMaxLength = 4096;

/// Notes the line of a document's first value.
class FirstValue : public YAML::EventHandler {
 public:
  int line = 0;

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {
    if (line == 0) line = mark.line + 1;
  }
  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}
};

/// The line at which values go on after the first document, or 0. YAML::Load would drop them, and
/// YAML::LoadAll never returns from a stray comma.
int line_after_document(const std::string& yaml) {
  std::istringstream stream(yaml);
  YAML::Parser parser(stream);
  FirstValue first;
  FirstValue later;
  parser.HandleNextDocument(first);
  for (std::size_t i = 0; i < kMaxItems && parser; ++i) {
    parser.HandleNextDocument(later);
    if (later.line > 0) return later.line;
  }
  return parser ? std::max(first.line, 1) : 0;
}

class Flattener {
 public:
  explicit Flattener(std::string_view source) : source_(source) {}

  Settings flatten(const YAML::Node& map) && {
    add_map(map, "", 1);
    return std::move(settings_);
  }

  Value value_of(const YAML::Node& node, const std::string& key, const std::string& origin) {
    if (node.IsScalar()) return {.items = {item(node, origin)}};
    if (node.IsMap() && node.size() > 0) {
      throw BadInput("{}: {} is given several keys. Set each by its dotted name.", origin, key);
    }
    Value value{.list = node.IsSequence()};
    for (const YAML::Node& element : node) {
      if (!element.IsScalar()) {
        throw BadInput("{}: the list of {} may hold only numbers or words, as in [a, b].", origin,
                       key);
      }
      value.items.push_back(item(element, origin));
    }
    return value;
  }

 private:
  const std::string& item(const YAML::Node& scalar, const std::string& origin) {
    if (++items_ > kMaxItems || scalar.Scalar().size() > kMaxLength) {
      throw BadInput("{}: a recipe holds at most {} keys and values, of {} bytes each.", origin,
                     kMaxItems, kMaxLength);
    }
    return scalar.Scalar();
  }

  void add_map(const YAML::Node& map, const std::string& prefix, int depth) {
    for (const auto& pair : map) {
      const std::string origin = fmt::format("{}:{}", source_, pair.first.Mark().line + 1);
      if (!pair.first.IsScalar()) throw BadInput("{}: a key must be a word.", origin);
      if (depth > kMaxDepth) throw BadInput("{}: keys nest more than {} deep.", origin, kMaxDepth);
      const std::string key = prefix + item(pair.first, origin);
      if (pair.second.IsMap() && pair.second.size() > 0) {
        add_map(pair.second, key + '.', depth + 1);
      } else {
        settings_.push_back({key, value_of(pair.second, key, origin), origin});
      }
    }
  }

  std::string_view source_;
  Settings settings_;
  std::size_t items_ = 0;
};

/// Looks first for the causes that cannot be seen, which the parser meets some lines later.
[[noreturn]] void refuse_syntax(const std::string& yaml, std::string_view source,
                                const YAML::Exception& error) {
  constexpr std::size_t kShownBytes = 80;
  std::istringstream lines(yaml);
  std::string line;
  for (int number = 1; number <= error.mark.line + 1 && std::getline(lines, line); ++number) {
    const std::string code = line.substr(0, line.find('#'));
    const std::size_t start = code.find_first_not_of(" \t");
    if (start != std::string::npos && code.find('\t') < start) {
      throw BadInput("{}:{}: this line is indented with a tab. YAML needs spaces.", source, number);
    }
    if (code.find("\u00A0") != std::string::npos) {
      throw BadInput("{}:{}: this line holds a no-break space (U+00A0). Type a plain one.", source,
                     number);
    }
  }
  throw BadInput(
      "{}:{}: not valid YAML ({}) at '{}'. Check brackets, quotes and indentation, and "
      "put a space after each colon.",
      source, error.mark.line + 1, error.msg, line.substr(0, kShownBytes));
}

}  // namespace

YAML::Node load_yaml(const std::string& yaml, std::string_view source) {
  try {
    const YAML::Node root = YAML::Load(yaml);
    // Callers refuse a scalar or a list as such.
    if (const int line = root.IsMap() || root.IsNull() ? line_after_document(yaml) : 0; line > 0) {
      throw BadInput(
          "{}:{}: a second YAML document starts here, but a recipe is one. Remove the "
          "`---` above it, or mend the indentation.",
          source, line);
    }
    return root;
  } catch (const YAML::Exception& error) {
    refuse_syntax(yaml, source, error);
  }
}

Settings parse_yaml(const std::string& yaml, std::string_view source) {
  const YAML::Node root = load_yaml(yaml, source);
  if (!root.IsMap() && !root.IsNull()) {
    throw BadInput("{}:{}: a recipe is made of `key: value` lines, and this is none.", source,
                   root.Mark().line + 1);
  }
  return Flattener(source).flatten(root);
}

Assignment parse_assignment(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string_view key = trimmed(assignment.substr(0, equals));
  if (equals == std::string_view::npos || key.empty()) {
    throw BadInput("--set {}: write KEY=VALUE, as in --set optimizer.lr=0.01.", assignment);
  }
  return {std::string(key), std::string(trimmed(assignment.substr(equals + 1)))};
}

Setting parse_override(std::string_view assignment) {
  const auto [key, text] = parse_assignment(assignment);
  Setting setting{.key = key, .origin = "--set"};
  if (text.empty() || text == "null" || text == "~") return setting;
  if (text.find_first_of("[\"'") != 0) {
    setting.value.items = {text};
    return setting;
  }
  try {
    if (line_after_document(text) > 0) throw YAML::Exception({}, "text after the value");
    setting.value = Flattener("--set").value_of(YAML::Load(text), setting.key, setting.origin);
  } catch (const YAML::Exception& error) {
    throw BadInput("--set {}: {}. Quote a list for the shell: --set 'image.size=[256, 128]'.",
                   assignment, error.msg);
  }
  return setting;
}

}  // namespace lockstep::config
