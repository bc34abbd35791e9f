#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

#include <webp/demux.h>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

ImageBytes exif_chunk(const WebPDemuxer* chunks) {
  constexpr std::string_view kJpegPrefix("Exif\0\0", 6);  // Some writers copy it along.
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &found) == 0) return {};
  const ImageBytes exif(found.chunk.bytes, found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return exif.subspan(as_text(std::as_bytes(exif)).starts_with(kJpegPrefix) ? kJpegPrefix.size()
                                                                            : 0);
}

std::string_view xmp_chunk(const WebPDemuxer* chunks) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(chunks, "XMP ", 1, &found) == 0) return {};
  const ImageBytes xmp(found.chunk.bytes, found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return as_text(std::as_bytes(xmp));
}

}  // namespace

Image decode_webp(ImageBytes bytes, Reading reading) {
  constexpr Index kRiffHeader = 8;
  require_bytes(bytes, kRiffHeader + number_at(bytes, 4, 4, ByteOrder::little));
  int width = 0;
  int height = 0;
  if (WebPGetInfo(bytes.data(), bytes.size(), &width, &height) == 0) {
    throw BadInput("its header is damaged");
  }
  Image image = blank_image(height, width, reading);

  // The decoder of animations reads still images too, as one frame.
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      std::cmp_not_equal(canvas.canvas_height, height) ||
      std::cmp_not_equal(canvas.canvas_width, width) ||
      (reading == Reading::pixels && WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0)) {
    throw BadInput("its pixels are damaged");
  }
  for (Index i = 0; i < std::ssize(image.pixels) / kChannels; ++i) {
    std::copy_n(&rgba[i * 4], kChannels, &image.pixels[i * kChannels]);
  }
  const WebPDemuxer* chunks = WebPAnimDecoderGetDemuxer(decoder.get());
  return upright(std::move(image), exif_chunk(chunks), xmp_chunk(chunks));
}

}  // namespace lockstep::io
