#pragma once

#include <string>
#include <vector>

#include "lockstep/io/image.hpp"

namespace lockstep::data {
class Feed;
}  // namespace lockstep::data

namespace lockstep::tasks {

struct Details;

struct Picture {
  /// At most 512 pixels high and wide; a query with its matches may be wider.
  io::Image image;
  /// Plain text, which may hold the user's class and file names: whoever shows it must escape it.
  std::string caption;
};

/// Draws what a task trains on and what it predicts. A task has one only with a dataset. It works
/// on the host and on one rank alone, from any thread, and changes nothing of a run.
class Illustrator {
 public:
  virtual ~Illustrator() = default;

  /// A sample of the task's training feed as the model sees it, with its labels. `step` counts
  /// from 0, and `position` is in the global batch.
  virtual Picture training_sample(const data::Feed& feed, Index step, Index position) const = 0;

  /// The predictions in `details.examples`, on their images. It is called too for each of the worst
  /// images, as the only example.
  virtual std::vector<Picture> examples(const Details& details) const = 0;
};

}  // namespace lockstep::tasks
