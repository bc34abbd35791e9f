#include "data/layouts/detection/voc_file.hpp"

#include <algorithm>
#include <cmath>

#include <pugixml.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxXmlBytes = std::size_t{16} << 20U;
constexpr std::string_view kUnknownLetter = "\uFFFD";

class Parser {
 public:
  Parser(const std::string& xml, const fs::path& path) : xml_(xml), path_(&path) {}

  VocFile parse() {
    pugi::xml_document document;
    const pugi::xml_parse_result result =
        document.load_buffer(xml_.data(), xml_.size(),
                             pugi::parse_default | pugi::parse_trim_pcdata, pugi::encoding_utf8);
    if (!result) refuse(result.offset, fmt::format("not valid XML ({})", result.description()));
    const pugi::xml_node root = document.child("annotation");
    if (!root) refuse(0, "there is no <annotation>, so this is not a VOC file");
    VocFile file{.image = root.child_value("filename"),
                 .width = side(root, "width"),
                 .height = side(root, "height")};
    for (const pugi::xml_node object : root.children("object")) add_object(object, file);
    return file;
  }

 private:
  static Index side(pugi::xml_node root, const char* name) {
    const double stated = parse_number(root.child("size").child_value(name)).value_or(0);
    return std::llround(std::clamp(stated, 0.0, kLargestCoordinate));
  }

  /// Only its own box: a <part> has one too.
  void add_object(pugi::xml_node object, VocFile& file) {
    const pugi::xml_node box = object.child("bndbox");
    if (!box) {
      ++file.entries_without_box;
      return;
    }
    const double x1 = corner(box, "xmin");
    const double y1 = corner(box, "ymin");
    const double x2 = corner(box, "xmax");
    const double y2 = corner(box, "ymax");
    file.swapped_corners += x1 > x2 || y1 > y2 ? 1 : 0;
    // Corners are pixels that count from 1, and both belong to the box.
    const Box place{std::min(x1, x2) - 1, std::min(y1, y2) - 1, std::abs(x2 - x1) + 1,
                    std::abs(y2 - y1) + 1};
    const std::string difficult = lower_case(object.child_value("difficult"));
    const Object found{.box = place,
                       .area = place.width * place.height,
                       .difficult = difficult == "true" || parse_number(difficult).value_or(0) != 0,
                       .dont_care = x1 == x2 || y1 == y2};
    file.entries.push_back({found, name_of(object), line_at(object.offset_debug())});
  }

  std::string name_of(pugi::xml_node object) {
    const std::string_view name = object.child_value("name");
    if (name.empty()) refuse(object.offset_debug(), "this <object> has no <name>");
    if (name.find(kUnknownLetter) != std::string_view::npos) {
      refuse(object.offset_debug(), "this object's name is not UTF-8, as the file must then be");
    }
    return std::string(name);
  }

  double corner(pugi::xml_node box, const char* name) {
    const std::optional<double> value = parse_number(box.child_value(name));
    if (!value || std::abs(*value) > kLargestCoordinate) {
      refuse(box.offset_debug(), fmt::format("this <bndbox> has '{:.40}' as <{}>, not a coordinate",
                                             box.child_value(name), name));
    }
    return *value;
  }

  /// Counts on from the last call.
  Index line_at(std::ptrdiff_t offset) {
    const auto end = std::clamp<std::ptrdiff_t>(offset, counted_, std::ssize(xml_));
    line_ += std::count(xml_.begin() + counted_, xml_.begin() + end, '\n');
    counted_ = end;
    return line_;
  }

  [[noreturn]] void refuse(std::ptrdiff_t offset, const std::string& fault) {
    throw BadInput("{}:{}: {}. Mend or remove the file", path_->string(), line_at(offset), fault);
  }

  std::string_view xml_;
  const fs::path* path_;
  std::ptrdiff_t counted_ = 0;
  Index line_ = 1;
};

}  // namespace

std::string read_xml_text(const fs::path& file) {
  try {
    return io::read_text(file, kMaxXmlBytes);
  } catch (const BadInput&) {
    if (io::InputFile(file).size() > kMaxXmlBytes) throw;
    std::string text;
    for (const char byte : io::read_file(file)) {
      if (byte == '\0') throw;
      text += static_cast<signed char>(byte) < 0 ? kUnknownLetter : std::string_view(&byte, 1);
    }
    return text;
  }
}

VocFile parse_voc_file(const std::string& xml, const fs::path& file) {
  return Parser(xml, file).parse();
}

}  // namespace lockstep::data
