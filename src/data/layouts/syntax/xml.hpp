#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <pugixml.hpp>

#include "lockstep/data/annotation.hpp"

namespace lockstep::data {

/// As UTF-8, from the encoding that the file declares. If it declares no other and is not UTF-8,
/// each byte beyond ASCII becomes U+FFFD: mostly these are in a path that nothing reads.
std::string read_xml_text(const std::filesystem::path& file, std::size_t max_bytes);
/// For the file of one image.
std::string read_small_xml(const std::filesystem::path& file);

/// Whatever is amiss throws BadInput, with its line.
class XmlFile {
 public:
  /// `text` must outlive it. `path` is for messages.
  XmlFile(const std::string& text, std::filesystem::path path);

  /// `what` is the kind of file that has such a root.
  pugi::xml_node root(const char* name, const char* what);
  /// `text` is from the part `name` of `node`.
  double coordinate(pugi::xml_node node, const char* name, const char* text);
  /// Numbers between commas or semicolons, in pairs.
  std::vector<Point> points(pugi::xml_node node, const char* name, const char* text);
  std::string class_name(pugi::xml_node node, const char* name, const char* text);

  /// Nodes must be asked for in their order.
  Index line(pugi::xml_node node) { return line_at(node.offset_debug()); }
  /// "FILE:LINE".
  std::string where(pugi::xml_node node);
  [[noreturn]] void refuse(pugi::xml_node node, const std::string& fault);

 private:
  Index line_at(std::ptrdiff_t offset);

  std::string_view text_;
  std::filesystem::path path_;
  pugi::xml_document document_;
  std::ptrdiff_t counted_ = 0;
  Index line_ = 1;
};

}  // namespace lockstep::data
