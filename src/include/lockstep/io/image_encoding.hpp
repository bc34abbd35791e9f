#pragma once

#include <string>

#include "lockstep/io/image.hpp"

// The bytes of an image file. Equal images give equal bytes. Thread-safe.

namespace lockstep::io {

/// `quality` is from 1 to 100. Colours are not subsampled, so thin lines stay sharp. Throws Failure
/// for a side over 65,500 pixels.
std::string encode_jpeg(const Image& image, int quality = 90);

}  // namespace lockstep::io
