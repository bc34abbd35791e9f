#pragma once

#include "lockstep/data/affine.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/image/warp.hpp"
#include "lockstep/io/image_part.hpp"

// Warps for training, straight from a split: of a sample of size `whole`, only what will show is
// decoded, at the smallest size that is enough.

namespace lockstep::data {

/// As `warp`. The wider filters are our own, which are faster than OpenCV's and round otherwise.
Rectangle draw(const Split& split, Index sample, ImageSize whole, const Warp& how,
               const Canvas& canvas);

/// Draws a sample through `map`, bilinearly, on the top left part of `canvas`, of size `drawn`. All
/// else becomes black.
void draw(const Split& split, Index sample, ImageSize whole, const Affine& map, ImageSize drawn,
          const Canvas& canvas);
/// As `draw` through a map, from decoded pixels, which may show `whole` at a reduced size.
void warp(const io::ImagePart& image, ImageSize whole, const Affine& map, ImageSize drawn,
          const Canvas& canvas);

}  // namespace lockstep::data
