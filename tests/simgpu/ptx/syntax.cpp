#include "simgpu/ptx/syntax.hpp"

#include <algorithm>
#include <cctype>

#include "simgpu/core/report.hpp"

namespace simgpu::ptx {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr auto kNone = std::string_view::npos;

/// Also drops the directives that end with their line.
std::string without_comments(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1);
    const std::string_view whole = text.substr(0, end + 1);
    const std::string_view line = trimmed(whole.substr(0, whole.find("//")));
    const std::string_view word = line.substr(0, line.find_first_of(kSpace));
    if (word != ".version" && word != ".target" && word != ".address_size" && word != ".loc" &&
        word != ".file") {
      kept.append(line).push_back(' ');
    }
    text.remove_prefix(end + 1);
  }
  return kept;
}

/// Removes a bracketed group from the front of `text`, and returns its inside.
std::string_view take_group(std::string_view& text, char open, char close) {
  text = trimmed(text);
  if (!text.starts_with(open)) return {};
  std::size_t end = 0;
  for (int depth = 1; depth > 0;) {
    const char c = text.at(++end);
    if (c == open) ++depth;
    if (c == close) --depth;
  }
  const std::string_view inside = text.substr(1, end - 1);
  text.remove_prefix(end + 1);
  return inside;
}

void add_function(Source& source, std::string_view header, std::string_view body) {
  Function function{.results = split(take_group(header, '(', ')'), ","), .body = std::string(body)};
  header = trimmed(header);
  const std::string name(header.substr(0, header.find_first_of(" (")));
  header.remove_prefix(name.size());
  function.parameters = split(take_group(header, '(', ')'), ",");
  function.directives = header;
  source.functions[name] = std::move(function);
}

}  // namespace

Source parse_source(std::string_view text) {
  const std::string plain = without_comments(text);
  Source source;
  for (std::string_view rest = trimmed(plain); !rest.empty(); rest = trimmed(rest)) {
    const std::string_view head = rest.substr(0, rest.find_first_of("{;="));
    const std::size_t keyword = std::min(head.find(".entry "), head.find(".func "));
    if (rest.substr(head.size()).starts_with('{')) {
      rest.remove_prefix(head.size());
      const std::string_view body = take_group(rest, '{', '}');
      if (keyword != kNone) add_function(source, head.substr(head.find(' ', keyword)), body);
      continue;
    }
    const std::size_t end = std::min(rest.find(';'), rest.size() - 1);
    if (keyword == kNone && !head.starts_with(".pragma"))
      source.variables.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + 1);
  }
  return source;
}

Declaration parse_declaration(std::string_view text) {
  Declaration result;
  const std::size_t equals = text.find('=');
  if (equals != kNone) result.values = elements_of(trimmed(text.substr(equals + 1)));
  const std::vector<std::string> words = split(text.substr(0, equals), kSpace);
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == ".align") {
      result.alignment = std::stoull(words[++i]);
    } else if (word.size() > 2 && std::isdigit(word[2]) != 0) {
      result.type = word.substr(1);
      result.element_bytes = std::stoull(word.substr(2)) / 8;
    } else if (result.space.empty() && word != ".visible" && word != ".weak" && word != ".extern") {
      result.space = word.substr(1);
    }
  }
  const std::size_t bracket = words.back().find('[');
  result.name = words.back().substr(0, bracket);
  const std::size_t elements =
      bracket == kNone ? 1 : std::strtoull(&words.back()[bracket + 1], nullptr, 10);
  result.bytes = result.element_bytes * elements;
  if (result.bytes == 0) result.bytes = result.values.size() * result.element_bytes;
  if (result.alignment == 0) result.alignment = result.element_bytes;
  return result;
}

std::vector<std::string> statements_of(std::string_view body) {
  std::vector<std::string> statements;
  for (body = trimmed(body); !body.empty(); body = trimmed(body)) {
    const std::size_t word = body.find_first_of(" .;:");
    std::size_t length = body.find(';');
    if (body[0] == '{' || body[0] == '}') {
      length = 1;
    } else if (word != kNone && body[word] == ':') {
      length = word + 1;
    }
    if (length > 0) statements.emplace_back(body.substr(0, length));
    body.remove_prefix(std::clamp<std::size_t>(length, 1, body.size()));
  }
  return statements;
}

std::string_view trimmed(std::string_view text) {
  const std::size_t begin = text.find_first_not_of(kSpace);
  return begin == kNone ? "" : text.substr(begin, text.find_last_not_of(kSpace) + 1 - begin);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  int depth = 0;
  for (std::size_t begin = 0, i = 0; i <= text.size(); ++i) {
    if (i < text.size()) {
      const char c = text[i];
      if (c == '{' || c == '(' || c == '[') ++depth;
      if (c == '}' || c == ')' || c == ']') --depth;
      if (depth > 0 || separators.find(c) == kNone) continue;
    }
    const std::string_view part = trimmed(text.substr(begin, i - begin));
    if (!part.empty()) parts.emplace_back(part);
    begin = i + 1;
  }
  return parts;
}

std::vector<std::string> elements_of(std::string_view operand) {
  if (!operand.starts_with('{') && !operand.starts_with('(')) return {std::string(operand)};
  return split(operand.substr(1, operand.size() - 2), ",");
}

std::uint64_t literal(const std::string& number) {
  const bool floating =
      number.size() > 2 && number[0] == '0' && std::string_view("fFdD").find(number[1]) != kNone;
  char* end = nullptr;
  const std::uint64_t bits =
      std::strtoull(number.c_str() + (floating ? 2 : 0), &end, floating ? 16 : 0);
  if (*end != '\0' && *end != 'U') unsupported("the PTX value " + number);
  return bits;
}

}  // namespace simgpu::ptx
