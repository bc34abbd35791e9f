#include "lockstep/io/lettering.hpp"

#include <algorithm>
#include <mutex>
#include <string>

#include <pango/pangoft2.h>

namespace lockstep::io {
namespace {

/// Holds the process's one layout, set to a text. Finding the fonts takes long, and they are not
/// thread-safe.
class TextLayout {
 public:
  TextLayout(std::string_view text, double size, int most_width = -1) : lock_(mutex()) {
    // Far more than a picture has room for.
    constexpr std::size_t kMostBytes = 1000;
    std::string line(text.substr(0, kMostBytes));
    std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
    char* valid = g_utf8_make_valid(line.c_str(), -1);
    pango_layout_set_text(get(), valid, -1);
    g_free(valid);
    PangoFontDescription* font = pango_font_description_from_string("sans-serif");
    pango_font_description_set_absolute_size(font, size * PANGO_SCALE);
    pango_layout_set_font_description(get(), font);
    pango_font_description_free(font);
    pango_layout_set_width(get(), most_width < 0 ? -1 : most_width * PANGO_SCALE);
  }

  static PangoLayout* get() {
    static PangoLayout* const layout = [] {
      PangoContext* context = pango_font_map_create_context(pango_ft2_font_map_new());
      PangoLayout* made = pango_layout_new(context);
      pango_layout_set_single_paragraph_mode(made, TRUE);
      pango_layout_set_ellipsize(made, PANGO_ELLIPSIZE_END);
      // A tag begins with a name, and goes on in English.
      pango_layout_set_auto_dir(made, FALSE);
      return made;
    }();
    return layout;
  }

 private:
  static std::mutex& mutex() {
    static std::mutex one;
    return one;
  }

  std::scoped_lock<std::mutex> lock_;
};

PangoRectangle extent_of(PangoLayout* layout) {
  PangoRectangle extent;
  pango_layout_get_pixel_extents(layout, nullptr, &extent);
  return extent;
}

}  // namespace

Lettering set_line(std::string_view text, double size, Index most_width) {
  const TextLayout held(text, size, static_cast<int>(std::max<Index>(most_width, 0)));
  PangoLayout* layout = TextLayout::get();
  const PangoRectangle extent = extent_of(layout);
  Lettering line{extent.height, extent.width, PANGO_PIXELS(pango_layout_get_baseline(layout))};
  line.coverage.resize(line.height * line.width);
  FT_Bitmap bitmap{.rows = static_cast<unsigned>(extent.height),
                   .width = static_cast<unsigned>(extent.width),
                   .pitch = extent.width,
                   .buffer = line.coverage.data(),
                   .num_grays = 256,
                   .pixel_mode = FT_PIXEL_MODE_GRAY};
  if (!line.coverage.empty()) pango_ft2_render_layout(&bitmap, layout, 0, 0);
  return line;
}

Index line_width(std::string_view text, double size) {
  const TextLayout held(text, size);
  return extent_of(TextLayout::get()).width;
}

bool has_glyphs(std::string_view text) {
  constexpr double kAnySize = 13;
  const TextLayout held(text, kAnySize);
  return pango_layout_get_unknown_glyphs_count(TextLayout::get()) == 0;
}

}  // namespace lockstep::io
