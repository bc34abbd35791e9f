#pragma once

#include <string>
#include <vector>

#include "lockstep/data/annotation.hpp"
#include "lockstep/data/image/warp.hpp"

namespace lockstep::tasks::pictures {

using data::Colour;

inline constexpr Colour kPaper{32, 35, 40};
inline constexpr Colour kWhite{255, 255, 255};
inline constexpr Colour kSlate{75, 80, 90};
inline constexpr Colour kGreen{25, 160, 75};
inline constexpr Colour kRed{215, 45, 40};
inline constexpr Colour kBlue{35, 100, 190};

/// Classes with neighbouring numbers get colours that are far apart.
Colour colour_of(Index label);

/// A picture being drawn. Whatever reaches over its edge is cut off.
class Sheet {
 public:
  /// Letters and lines grow with `zoom`.
  explicit Sheet(data::ImageSize size, double zoom = 1);

  io::Image finish() { return std::move(image_); }

  /// The height of a line of text, with its margins.
  Index line_height() const;
  Index width_of(const std::string& text) const;

  /// Stretches `image` over `place`, which is inside the sheet.
  void paste(const io::Image& image, const data::Rectangle& place);
  void fill(const data::Rectangle& place, Colour colour);
  void outline(const std::vector<data::Point>& polygon, Colour colour, bool thin = false);
  /// A line of text in any script, from this corner, shortened to `width`.
  void write(const std::string& text, Index top, Index left, Index width, Colour colour = kWhite);
  /// Text on a patch of colour that stands on `corner`, or as near as is inside the sheet.
  void tag(const std::string& text, data::Point corner, Colour colour);

 private:
  io::Image image_;
  double zoom_;
};

}  // namespace lockstep::tasks::pictures
