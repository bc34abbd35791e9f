#include "importers/pytorchocr/python_config.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "lockstep/base/error.hpp"

namespace lockstep::importers::pytorchocr {
namespace {

using config::Node;

constexpr std::string_view kConfig = "config";
constexpr std::ptrdiff_t kMaxLines = 10'000;
/// Each use of a variable copies it, so a few lines could ask for any amount of memory.
constexpr std::size_t kMaxCopiedBytes = 16 * config::kMaxConfigBytes;

/// Without spaces: what every config has, to make `config` and to let dots reach into it.
constexpr std::array<std::string_view, 5> kBoilerplate{
    "", "config=Dict()", "fork,vinconfig.items():", "ifisinstance(v,dict):", "config[k]=Dict(v)"};

bool in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

std::string without_spaces(std::string_view line) {
  std::string code(line.substr(0, line.find('#')));
  std::erase_if(code, [](char letter) { return letter == ' ' || letter == '\t'; });
  return code;
}

/// The dotted name that `line` assigns to: a.b['c'][0] gives "a.b.c.0".
std::optional<std::string> target_of(std::string_view line) {
  const std::string code = without_spaces(line);
  const std::size_t equals = code.find('=');
  if (equals == 0 || equals == std::string::npos || code[equals + 1] == '=') return std::nullopt;
  std::string name = code.substr(0, equals);
  std::ranges::replace(name, '[', '.');
  std::erase_if(name, [](char letter) { return letter == ']' || letter == '\'' || letter == '"'; });
  return std::ranges::all_of(name, in_name) ? std::optional(name) : std::nullopt;
}

std::size_t bytes_of(const Node& node) {
  std::size_t bytes = sizeof(Node) + node.text.size() + node.key.size() + node.origin.size();
  for (const Node& part : node.children) bytes += bytes_of(part);
  return bytes;
}

class Reader {
 public:
  Reader(std::string_view code, std::string source) : code_(code), source_(std::move(source)) {}

  PythonConfig read() {
    if (std::ranges::count(code_, '\n') > kMaxLines) {
      throw BadInput("{}: a config has at most {} lines. Is it the right file?", source_,
                     kMaxLines);
    }
    for (; at_ < code_.size(); at_ += rest_of_line().size() + 1) statement();
    const Node* config = names_.find(kConfig);
    if (config == nullptr || !config->is_map()) {
      throw BadInput("{} assigns nothing to `config`, as a config of PytorchOCR does.", source_);
    }
    return {*config, skipped_};
  }

 private:
  std::string_view rest_of_line() const { return code_.substr(at_, code_.find('\n', at_) - at_); }

  int line_number() const {
    return 1 + static_cast<int>(std::count(code_.begin(), code_.begin() + at_, '\n'));
  }

  void statement() {
    const std::string_view line = rest_of_line();
    const std::string code = without_spaces(line);
    if (std::ranges::count(kBoilerplate, code) > 0) return;
    if (line.starts_with(R"(""")") || line.starts_with("'''")) {
      config::read_literal(code_, at_, source_);
      return;
    }
    const std::optional<std::string> target = target_of(line);
    const bool of_config = code.find(kConfig) != std::string::npos;
    if (target && in_name(line.front())) {
      const std::size_t start = at_;
      try {
        return assign(*target, start + line.find('=') + 1);
      } catch (const BadInput&) {
        if (of_config || copied_ > kMaxCopiedBytes) throw;
        at_ = start;
      }
    }
    if (of_config) {
      throw BadInput(
          "{}:{}: '{:.60}' could change the config, which is never executed. Write its values out.",
          source_, line_number(), line);
    }
    if (line.starts_with("import ") || line.starts_with("from ")) return;
    skipped_.push_back(line_number());
    // If it changes a variable, that is no longer known.
    const std::string name = code.substr(0, code.find_first_of("=+-*/.["));
    std::erase_if(names_.children, [&](const Node& known) { return known.key == name; });
  }

  const Node* variable(const std::string& name) {
    const Node* known = names_.find(name);
    if (known != nullptr) copied_ += bytes_of(*known);
    if (copied_ > kMaxCopiedBytes) {
      throw BadInput("{}:{}: a config's variables expand to at most {} MiB.", source_,
                     line_number(), kMaxCopiedBytes >> 20U);
    }
    return known;
  }

  void assign(const std::string& target, std::size_t value_at) {
    const config::Names known = [&](const std::string& name) { return variable(name); };
    at_ = value_at;
    Node value = config::read_literal(code_, at_, source_, known);
    if (!without_spaces(rest_of_line()).empty()) {
      throw BadInput(
          "{}:{}: '{:.60}' follows a value. The config is never executed, so write values out.",
          source_, line_number(), rest_of_line());
    }
    parts_ += value.count();
    if (parts_ > config::kMaxNodes || std::ranges::count(target, '.') > config::kMaxNesting) {
      throw BadInput("{}:{}: a config has at most {} parts, nested {} deep.", source_,
                     line_number(), config::kMaxNodes, config::kMaxNesting);
    }
    names_.set(target, std::move(value));
  }

  std::string_view code_;
  std::string source_;
  std::size_t at_ = 0;
  Node names_{.kind = Node::Kind::map};
  std::size_t parts_ = 0;
  std::size_t copied_ = 0;
  std::vector<int> skipped_;
};

}  // namespace

PythonConfig read_python_config(std::string_view code, const std::string& source) {
  return Reader(code, source).read();
}

}  // namespace lockstep::importers::pytorchocr
