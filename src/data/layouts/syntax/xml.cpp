#include "data/layouts/syntax/xml.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

constexpr std::string_view kUnknownLetter = "\uFFFD";

/// Empty if the file declares none, or a form of Unicode, which `read_text` tells by itself.
std::string declared_encoding(const io::InputFile& file) {
  std::string start(std::min<std::uint64_t>(file.size(), 256), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (!start.starts_with("<?xml")) return {};
  pugi::xml_document document;
  document.load_buffer(start.data(), start.size(), pugi::parse_declaration, pugi::encoding_utf8);
  const std::string name = document.first_child().attribute("encoding").value();
  return lower_case(name).starts_with("utf") ? "" : name;
}

}  // namespace

std::string read_xml_text(const std::filesystem::path& file, std::size_t max_bytes) {
  const io::InputFile input(file);
  if (const std::string encoding = declared_encoding(input); !encoding.empty()) {
    return io::read_text(file, max_bytes, encoding);
  }
  try {
    return io::read_text(file, max_bytes);
  } catch (const BadInput&) {
    if (input.size() > max_bytes) throw;
    std::string text;
    for (const char byte : io::read_file(file)) {
      if (byte == '\0') throw;
      text += static_cast<signed char>(byte) < 0 ? kUnknownLetter : std::string_view(&byte, 1);
    }
    return text;
  }
}

std::string read_small_xml(const std::filesystem::path& file) {
  return read_xml_text(file, std::size_t{16} << 20U);
}

XmlFile::XmlFile(const std::string& text, std::filesystem::path path)
    : text_(text), path_(std::move(path)) {
  const pugi::xml_parse_result result = document_.load_buffer(
      text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata, pugi::encoding_utf8);
  if (result) return;
  line_at(result.offset);
  refuse({}, fmt::format("not valid XML ({})", result.description()));
}

pugi::xml_node XmlFile::root(const char* name, const char* what) {
  const pugi::xml_node found = document_.child(name);
  if (!found) refuse({}, fmt::format("there is no <{}>, so this is not a {} file", name, what));
  return found;
}

double XmlFile::coordinate(pugi::xml_node node, const char* name, const char* text) {
  const std::optional<double> value = parse_number(text);
  if (!value || std::abs(*value) > kLargestCoordinate) {
    refuse(node, fmt::format("this <{}> has '{:.40}' as <{}>, not a coordinate", node.name(),
                             std::string_view(text), name));
  }
  return *value;
}

std::vector<Point> XmlFile::points(pugi::xml_node node, const char* name, const char* text) {
  std::vector<double> numbers;
  for (std::string_view rest = trimmed(text, "\n,;"); !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of(",;"), rest.size());
    numbers.push_back(
        coordinate(node, name, std::string(trimmed(rest.substr(0, end), "\n")).c_str()));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  if (numbers.size() % 2 != 0) refuse(node, fmt::format("its {} are not pairs of x and y", name));
  std::vector<Point> found;
  for (std::size_t i = 0; i < numbers.size(); i += 2) found.push_back({numbers[i], numbers[i + 1]});
  return found;
}

std::string XmlFile::class_name(pugi::xml_node node, const char* name, const char* text) {
  const std::string_view found = trimmed(text);
  if (found.empty()) refuse(node, fmt::format("this <{}> has no <{}>", node.name(), name));
  if (found.find(kUnknownLetter) != std::string_view::npos) {
    refuse(node, "this object's name is not UTF-8, and the file declares no other encoding");
  }
  return std::string(found);
}

/// Counts on from the last call.
Index XmlFile::line_at(std::ptrdiff_t offset) {
  const auto end = std::clamp<std::ptrdiff_t>(offset, counted_, std::ssize(text_));
  line_ += std::count(text_.begin() + counted_, text_.begin() + end, '\n');
  counted_ = end;
  return line_;
}

std::string XmlFile::where(pugi::xml_node node) {
  return fmt::format("{}:{}", path_.string(), line(node));
}

void XmlFile::refuse(pugi::xml_node node, const std::string& fault) {
  throw BadInput("{}: {}. Mend or remove the file", where(node), fault);
}

}  // namespace lockstep::data
