#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include <boost/locale/utf.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/config/document.hpp"
#include "lockstep/config/values.hpp"

namespace lockstep::config {
namespace {

bool in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

int height(const Node& node) {
  int most = 0;
  for (const Node& part : node.children) most = std::max(most, 1 + height(part));
  return most;
}

class LiteralReader {
 public:
  /// Without `lines`, every origin is `source` itself.
  LiteralReader(std::string_view code, std::size_t start, std::string_view source, bool lines,
                const Names& names)
      : code_(code), at_(start), source_(source), lines_(lines), names_(&names) {}

  std::size_t position() const { return at_; }

  Node value() {
    skip_space();
    spend(1, 0);
    if (accept('[')) return sequence(']');
    if (accept('(')) return sequence(')');
    if (accept('{')) return dict();
    if (at_string()) return strings();
    return word();
  }

  /// All of the code, where a tuple needs no brackets.
  Node whole() {
    Node first = value();
    skip_space();
    if (at_ == code_.size()) return first;
    Node tuple{.kind = Node::Kind::list, .origin = first.origin};
    tuple.children.push_back(std::move(first));
    while (at_ < code_.size()) {
      expect(',');
      skip_space();
      if (at_ < code_.size()) tuple.children.push_back(value());
      skip_space();
    }
    return tuple;
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < code_.size() ? code_[at_ + ahead] : '\0';
  }

  std::string origin() {
    if (!lines_) return std::string(source_);
    if (counted_ < at_) line_ += std::ranges::count(code_.substr(counted_, at_ - counted_), '\n');
    counted_ = std::max(counted_, at_);
    return fmt::format("{}:{}", source_, line_);
  }

  [[noreturn]] void refuse(const std::string& wanted) {
    constexpr std::size_t kShownBytes = 40;
    const std::string_view rest = code_.substr(at_, kShownBytes);
    throw BadInput("{}: expected {} at '{}'. The config is never executed, so write values out.",
                   origin(), wanted, rest.substr(0, rest.find('\n')));
  }

  void spend(std::size_t nodes, int deeper) {
    nodes_ += nodes;
    if (nodes_ > kMaxNodes || depth_ + deeper > kMaxNesting) {
      throw BadInput("{}: a value has at most {} parts, nested {} deep.", origin(), kMaxNodes,
                     kMaxNesting);
    }
  }

  /// As in Python, a line's end counts as space only within brackets.
  void skip_space() {
    while (true) {
      if (peek() == '#' && depth_ > 0) {
        at_ = std::min(code_.find('\n', at_), code_.size());
      } else if (peek() == '\\' && peek(1) == '\n') {
        at_ += 2;
      } else if (peek() == ' ' || peek() == '\t' || (peek() == '\n' && depth_ > 0)) {
        ++at_;
      } else {
        return;
      }
    }
  }

  bool accept(char mark) {
    skip_space();
    if (peek() != mark) return false;
    ++at_;
    return true;
  }

  void expect(char mark) {
    if (!accept(mark)) refuse(fmt::format("'{}'", mark));
  }

  /// Reads items up to `closer`, and says whether there was a comma.
  bool items(char closer, const std::function<void()>& item) {
    ++depth_;
    bool comma = false;
    while (!accept(closer)) {
      item();
      if (!accept(',')) {
        if (!accept(closer)) refuse(fmt::format("',' or '{}'", closer));
        break;
      }
      comma = true;
    }
    --depth_;
    return comma;
  }

  Node sequence(char closer) {
    Node list{.kind = Node::Kind::list, .origin = origin()};
    const bool comma = items(closer, [&] { list.children.push_back(value()); });
    if (closer == ')' && !comma && list.children.size() == 1) return std::move(list.children[0]);
    return list;
  }

  Node dict() {
    Node map{.kind = Node::Kind::map, .origin = origin()};
    items('}', [&] {
      const Node key = value();
      if (!key.is_scalar()) throw BadInput("{}: a key must be a word.", key.origin);
      expect(':');
      Node entry = value();
      entry.key = key.text;
      entry.origin = key.origin;
      map.add(std::move(entry));
    });
    return map;
  }

  const Node* named(const std::string& name) const { return *names_ ? (*names_)(name) : nullptr; }

  Node word() {
    std::size_t end = at_ + (peek() == '-' || peek() == '+' ? 1 : 0);
    const auto exponent_sign = [&] {
      return (code_[end] == '-' || code_[end] == '+') &&
             to_number(std::string(code_.substr(at_, end - at_)) + "+1").has_value();
    };
    while (end < code_.size() && (in_word(code_[end]) || exponent_sign())) ++end;
    const std::string text(code_.substr(at_, end - at_));
    Node node = Node::scalar(text, origin());
    if (text == "None") {
      node = {.origin = origin()};
    } else if (text != "True" && text != "False" && !to_number(text)) {
      const Node* known = text.empty() ? nullptr : named(text);
      if (known == nullptr) refuse("a number, string, list, tuple or dict");
      spend(known->count(), height(*known));
      node = *known;
      node.origin = origin();
    }
    at_ = end;
    return node;
  }

  std::size_t prefix_length() const {
    std::size_t length = 0;
    while (length < 2 && std::string_view("rRuUfF").find(peek(length)) != std::string_view::npos) {
      ++length;
    }
    return length;
  }

  bool at_string() const { return peek(prefix_length()) == '\'' || peek(prefix_length()) == '"'; }

  /// Neighbouring strings are one.
  Node strings() {
    Node node = Node::scalar("", origin());
    while (at_string()) {
      append_string(node.text);
      skip_space();
    }
    return node;
  }

  void append_string(std::string& text) {
    const std::string_view prefix = code_.substr(at_, prefix_length());
    const bool raw = prefix.find_first_of("rR") != std::string_view::npos;
    const bool formatted = prefix.find_first_of("fF") != std::string_view::npos;
    at_ += prefix.size();
    const std::string_view quote =
        code_.substr(at_, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    at_ += quote.size();
    while (!code_.substr(at_).starts_with(quote)) {
      if (at_ == code_.size() || (peek() == '\n' && quote.size() == 1)) refuse("a closing quote");
      if (text.size() > kMaxConfigBytes) refuse("a shorter string");
      if (peek() == '\\' && at_ + 1 < code_.size()) {
        text += raw ? std::string(code_.substr(at_, 2)) : escaped();
        at_ += 2;
      } else if (formatted && (peek() == '{' || peek() == '}')) {
        text += field();
      } else {
        text += code_[at_++];
      }
    }
    at_ += quote.size();
  }

  /// Moves past any digits, but not past the backslash and its letter.
  std::string escaped() {
    constexpr std::string_view kLetters = "nrt\\'\"";
    constexpr std::string_view kMeanings = "\n\r\t\\'\"";
    const char letter = peek(1);
    if (letter == '\n') return "";
    if (const std::size_t known = kLetters.find(letter); known != std::string_view::npos) {
      return std::string(kMeanings.substr(known, 1));
    }
    const std::size_t count = letter == 'x' ? 2 : 4;
    const std::string_view digits = code_.substr(at_ + 2, count);
    std::uint32_t point = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), point, 16).ptr;
    if ((letter != 'x' && letter != 'u') || std::cmp_not_equal(end - digits.data(), count)) {
      return {'\\', letter};
    }
    at_ += count;
    std::string encoded;
    boost::locale::utf::utf_traits<char>::encode(point, std::back_inserter(encoded));
    return encoded;
  }

  /// Reads a field in braces, or a doubled brace, of an f-string.
  std::string field() {
    if (peek(1) == peek()) {
      at_ += 2;
      return std::string(code_.substr(at_ - 1, 1));
    }
    const std::size_t end = code_.find('}', at_ + 1);
    const bool closed = peek() == '{' && end != std::string_view::npos;
    const Node* known = closed ? named(std::string(code_.substr(at_ + 1, end - at_ - 1))) : nullptr;
    if (known == nullptr || !known->is_scalar()) refuse("the name of an earlier number or string");
    at_ = end + 1;
    return known->text;
  }

  std::string_view code_;
  std::size_t at_;
  std::string_view source_;
  bool lines_;
  const Names* names_;
  int depth_ = 0;
  std::size_t nodes_ = 0;
  /// The line at `counted_`.
  std::ptrdiff_t line_ = 1;
  std::size_t counted_ = 0;
};

}  // namespace

Node read_literal(std::string_view code, std::size_t& position, std::string_view source,
                  const Names& names) {
  LiteralReader reader(code, position, source, true, names);
  Node node = reader.value();
  position = reader.position();
  return node;
}

std::optional<Node> parse_literal(std::string_view text, const std::string& origin) {
  try {
    const Names none;
    return LiteralReader(text, 0, origin, false, none).whole();
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

}  // namespace lockstep::config
