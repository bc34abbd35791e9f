#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/data/annotation.hpp"

namespace lockstep::data {

/// One Pascal VOC annotation.
struct VocFile {
  struct Entry {
    /// Without a label.
    Object object;
    std::string name;
    Index line = 0;
  };

  /// The image's name and size as the file states them, which is often wrong.
  std::string image;
  Index width = 0;
  Index height = 0;
  std::vector<Entry> entries;
  Index swapped_corners = 0;
  Index entries_without_box = 0;
};

/// As UTF-8. In another encoding, such as GBK, each byte that is not ASCII becomes U+FFFD: mostly
/// these are in a path that nothing reads.
std::string read_xml_text(const std::filesystem::path& file);

/// `file` is for messages. Throws BadInput.
VocFile parse_voc_file(const std::string& xml, const std::filesystem::path& file);

}  // namespace lockstep::data
