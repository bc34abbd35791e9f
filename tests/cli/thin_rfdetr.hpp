#pragma once

#include "cli/workspace.hpp"

namespace lockstep::testing {

/// The shipped recipe on the folder `shapes`, with its crops and moving average, at three sizes.
inline Words thin_rfdetr(const std::string& command) {
  const std::string recipe = LOCKSTEP_SOURCE_DIR "/inputs/detect/rfdetr-nano.yaml";
  return Words{command, recipe, "--data", "shapes", "--threads", "1"} +
         set({"batch=8", "steps=4", "eval_every=0", "image.size=[48,48]", "augment.size_steps=1",
              "model.weights=none", "model.width=16", "model.depth=3", "model.patch=8",
              "model.maps=[2,3]", "model.position_grid=[6,6]", "model.decoder.width=16",
              "model.decoder.hidden=24", "model.decoder.heads=2", "model.decoder.sampling_heads=2",
              "model.decoder.queries=10", "model.decoder.groups=2"});
}

}  // namespace lockstep::testing
