#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/data/annotation.hpp"
#include "lockstep/data/resample.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::tasks {

class Evaluator;

/// Images by number, each of which can be decoded. Thread-safe.
class Images {
 public:
  virtual ~Images() = default;

  virtual Index size() const = 0;
  /// Upright. For `reduction`, see io::decode_image.
  virtual io::Image image(Index index, Index reduction) const = 0;
  /// The size of the whole, upright image, found without decoding it.
  virtual data::ImageSize size_of(Index index) const = 0;
  /// Says that `image` will soon want this one.
  virtual void read_ahead(Index /*index*/) const {}
};

/// One thing that a model says of an image. Places are in the pixels of the upright image.
struct PredictedItem {
  /// A class, or the number of a gallery image.
  std::int32_t label = 0;
  /// Higher is better.
  float score = 0;
  /// Left, top, right and bottom.
  std::array<float, 4> box{};
  std::vector<data::Point> polygon;
};

struct Prediction {
  /// As many for every image.
  std::vector<float> values;
  std::vector<PredictedItem> items;
};

/// The items that will be reported. A task need not make the others.
struct Wanted {
  float min_score = std::numeric_limits<float>::lowest();
  /// The most in an image.
  Index top = std::numeric_limits<std::int32_t>::max();
};

/// What a task's predictions hold.
enum class OutputKind {
  /// `values` has each class's logit.
  classes,
  /// The same for a model that judges each class by itself, so that an image may have any number.
  tags,
  /// `values` is a feature vector, which Predictor::match compares.
  features,
  /// `items` have a label, a score and a box, best first.
  boxes,
  /// `items` have a score and a polygon.
  polygons,
};

inline bool has_logits(OutputKind kind) {
  return kind == OutputKind::classes || kind == OutputKind::tags;
}

/// Runs a task's model on images without labels, with just what its evaluation does before and
/// after the network.
class Predictor {
 public:
  virtual ~Predictor() = default;

  virtual OutputKind output_kind() const = 0;
  /// Images run together in chunks of this many. Parts of a list that begin at multiples of it
  /// give the same bits as the whole.
  virtual Index chunk() const = 0;
  /// One for each image. Not collective: this rank does them all.
  virtual std::vector<Prediction> predict(Evaluator& evaluator, const Images& images,
                                          const Wanted& wanted) const = 0;

  /// Collective, and for OutputKind::features. `features` is fp32, with a row for each of `queries`
  /// images and then for each image of the gallery. Gives every rank each query's `most` best
  /// matches, best first.
  virtual std::vector<std::vector<PredictedItem>> match(Evaluator& evaluator, Tensor&& features,
                                                        Index queries, Index most) const;
};

/// The softmax of `logits`; for OutputKind::tags, their sigmoids.
std::vector<float> probabilities(const std::vector<float>& logits,
                                 OutputKind kind = OutputKind::classes);
/// The probability from which an image counts as having a tag.
inline constexpr float kLeastTagScore = 0.5F;
/// The `most` likeliest classes, with their probabilities as scores. Ties go to the lower class.
std::vector<PredictedItem> top_classes(const std::vector<float>& logits, Index most,
                                       OutputKind kind = OutputKind::classes);

}  // namespace lockstep::tasks
