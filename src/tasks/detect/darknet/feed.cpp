#include "tasks/detect/darknet/feed.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "lockstep/base/numbers.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/image/draw.hpp"
#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/sampler.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"

#include "tasks/detect/darknet/colour.hpp"
#include "tasks/detect/darknet/degradation.hpp"

namespace lockstep::tasks::darknet {
namespace {

using data::ImageSize;
using data::Rectangle;
using detect::Truth;

constexpr data::Colour kGrey{128, 128, 128};
constexpr Index kMosaicTiles = 4;
/// The tiles meet at least this far from each edge.
constexpr double kMosaicMargin = 0.2;

/// Up to `most`, or as often its reciprocal.
double either_way(Random& random, double most) {
  const double factor = random.uniform(1, most);
  return random.chance(0.5) ? factor : 1 / factor;
}

/// `range` about its centre, `factor` times as long.
Range scaled(Range range, double factor) {
  const Index length = std::max<Index>(1, std::lround(real(range.size()) * factor));
  const Index begin = range.begin + (range.size() - length) / 2;
  return {begin, begin + length};
}

/// `side` times `factor`, to the nearest multiple of `unit`.
Index in_units(Index side, double factor, Index unit) {
  return unit * std::lround(factor * real(side) / real(unit));
}

/// One size for each multiple of `unit` that the longer side can have.
std::vector<ImageSize> even_sizes(ImageSize usual, double most, Index unit) {
  const double longer = real(std::max(usual.height, usual.width));
  const auto cells = [&](double pixels) { return std::max(1L, std::lround(pixels / real(unit))); };
  std::vector<ImageSize> sizes;
  for (Index count = cells(longer / most); count <= cells(longer * most); ++count) {
    const double factor = real(count * unit) / longer;
    sizes.push_back({std::max(unit, in_units(usual.height, factor, unit)),
                     std::max(unit, in_units(usual.width, factor, unit))});
  }
  return sizes;
}

/// Darknet's sizes for equally likely factors, ascending. It adds a unit to each side, unless that
/// would take a size that was to shrink beyond the usual one.
std::vector<ImageSize> darknet_sizes(ImageSize usual, double most, Index unit) {
  constexpr Index kFactorsEachWay = 1000;
  std::vector<ImageSize> sizes;
  for (Index lot = -kFactorsEachWay; lot <= kFactorsEachWay; ++lot) {
    const double change = std::lerp(1.0, most, real(std::abs(lot)) / real(kFactorsEachWay));
    const double factor = lot < 0 ? 1 / change : change;
    const ImageSize size{in_units(usual.height, factor, unit) + unit,
                         in_units(usual.width, factor, unit) + unit};
    sizes.push_back(lot < 0 && (size.height > usual.height || size.width > usual.width) ? usual
                                                                                        : size);
  }
  return sizes;
}

/// What `tile`, on an input of `side` pixels, shows of `view`, which would fill the input. The
/// image is pushed up against the seam, so that padding stays outside.
Range visible_in(Range tile, Index side, Range view, Index image_side, bool mirrored) {
  if (tile.size() == side) return view;
  const Index length = scaled(view, real(tile.size()) / real(side)).size();
  const bool shows_end = (tile.begin == 0) != mirrored;
  const Index begin =
      shows_end ? std::min(view.end, image_side) - length : std::max<Index>(view.begin, 0);
  return {begin, begin + length};
}

/// Where the place at `fraction` of an image's side lands, clipped to `to`, in pixels.
double landing(double fraction, Index image_side, Range from, Range to, bool mirrored) {
  const double along =
      std::clamp((fraction * real(image_side) - real(from.begin)) / real(from.size()), 0.0, 1.0);
  return real(to.begin) + (mirrored ? 1 - along : along) * real(to.size());
}

/// Leaves out what is under a pixel wide or high afterwards.
void add_truths(const data::Annotation& image, const data::Warp& how, ImageSize size,
                std::vector<Truth>& truths) {
  const auto x = [&](double at) {
    return landing(at, image.width, how.source.columns, how.target.columns, how.flip);
  };
  const auto y = [&](double at) {
    return landing(at, image.height, how.source.rows, how.target.rows, false);
  };
  for (const Truth& truth : detect::truths_of(image)) {
    const double left = x(how.flip ? truth.right : truth.left);
    const double right = x(how.flip ? truth.left : truth.right);
    if (right - left < 1 || y(truth.bottom) - y(truth.top) < 1) continue;
    truths.push_back({left / real(size.width), y(truth.top) / real(size.height),
                      right / real(size.width), y(truth.bottom) / real(size.height), truth.label});
  }
}

class AugmentedFeed final : public data::Feed {
 public:
  AugmentedFeed(const detect::Setup& setup, Scales scales)
      : split_(setup.train),
        sampler_(data::permutation_sampler(setup.train->size(), setup.recipe->integer("batch"),
                                           setup.seed)),
        scales_(std::move(scales)),
        capacity_(truth_capacity(setup)),
        seed_(setup.seed),
        colours_{setup.recipe->number("augment.hue"), setup.recipe->number("augment.saturation"),
                 setup.recipe->number("augment.exposure")},
        flip_(setup.recipe->number("augment.flip")),
        jitter_(setup.recipe->number("augment.jitter")),
        zoom_(setup.recipe->number("augment.zoom")),
        mosaic_(setup.recipe->number("augment.mosaic")),
        mixup_(setup.recipe->number("augment.mixup")),
        blur_(setup.recipe->integer("augment.blur")),
        noise_(setup.recipe->number("augment.noise")),
        letterbox_(setup.recipe->flag("image.letterbox")),
        as_darknet_(setup.recipe->text("augment.form") == "darknet") {}

  std::vector<data::Field> fields() const override {
    return detect::sample_fields(scales_.all().back(), capacity_);
  }

  std::vector<data::Field> fields_at(Index step) const override {
    return detect::sample_fields(size_at(step), capacity_);
  }

  void fill(Index step, Index position, data::SampleBytes out) const override {
    const data::Canvas canvas{detect::pixels_of(out), size_at(step)};
    Random random(seed_, step, position, "darknet augmentation");
    std::vector<Truth> truths;
    const Pictures pictures = pictures_of(step, position);
    for (const Tile& tile : pictures.own) draw(tile, canvas, random, truths);
    if (!pictures.mixed_in.empty()) {
      std::vector<std::uint8_t> other(canvas.pixels.size());
      for (const Tile& tile : pictures.mixed_in) draw(tile, {other, canvas.size}, random, truths);
      std::ranges::transform(canvas.pixels, other, canvas.pixels.begin(), [](int a, int b) {
        return static_cast<std::uint8_t>((a + b + 1) / 2);
      });
    }
    // If there are too many truths, any may be left out, not always those of the last tile.
    while (std::ssize(truths) > capacity_) {
      truths[random.below(std::ssize(truths))] = truths.back();
      truths.pop_back();
    }
    detect::write_truths(truths, out);
  }

  void read_ahead(Index step, Index position) const override {
    const Pictures pictures = pictures_of(step, position);
    for (const Tile& tile : pictures.own) split_->read_ahead(tile.sample);
    for (const Tile& tile : pictures.mixed_in) split_->read_ahead(tile.sample);
  }

 private:
  struct Tile {
    Index sample;
    Rectangle place;
  };

  /// Each fills the input.
  struct Pictures {
    std::vector<Tile> own;
    /// Empty without mixup.
    std::vector<Tile> mixed_in;
  };

  ImageSize size_at(Index step) const { return scales_.all()[scales_.at(step)]; }

  Pictures pictures_of(Index step, Index position) const {
    Random mosaic(seed_, step, position, "darknet mosaic");
    Pictures pictures{tiles(sampler_->sample(step, position), size_at(step), mosaic)};
    if (Random mixup(seed_, step, position, "darknet mixup"); mixup.chance(mixup_)) {
      const Index partner = mixup.below(split_->size());
      pictures.mixed_in = tiles(partner, size_at(step), mixup);
    }
    return pictures;
  }

  std::vector<Tile> tiles(Index own, ImageSize size, Random& random) const {
    const auto [height, width] = size;
    if (!random.chance(mosaic_)) return {{own, {{0, height}, {0, width}}}};
    const auto cut = [&](Index side) {
      const Index seam = std::lround(random.uniform(kMosaicMargin, 1 - kMosaicMargin) * real(side));
      return std::array<Range, 2>{{{0, seam}, {seam, side}}};
    };
    const std::array<Range, 2> rows = cut(height);
    const std::array<Range, 2> columns = cut(width);
    const Index own_tile = random.below(kMosaicTiles);
    std::vector<Tile> all;
    for (Index tile = 0; tile < kMosaicTiles; ++tile) {
      const Rectangle place{rows.at(tile / 2), columns.at(tile % 2)};
      if (place.rows.size() == 0 || place.columns.size() == 0) continue;
      all.push_back({tile == own_tile ? own : random.below(split_->size()), place});
    }
    return all;
  }

  Rectangle zoomed_about_the_centre(ImageSize image, Random& random) const {
    const double zoom = zoom_ < 1 ? random.uniform(zoom_, 1) : either_way(random, zoom_);
    const auto jittered = [&](Index side) {
      const Index begin = std::lround(random.uniform(-jitter_, jitter_) * real(side));
      const Index end = std::lround((1 + random.uniform(-jitter_, jitter_)) * real(side));
      return scaled({begin, std::max(end, begin + 1)}, 1 / zoom);
    };
    return {jittered(image.height), jittered(image.width)};
  }

  /// Darknet moves the top and left edges inwards by one draw, and the other two by another.
  Rectangle zoomed_by_the_edges(ImageSize image, Random& random) const {
    const double widest = std::max(zoom_, 1 / zoom_);
    const double narrowest = zoom_ < 1 ? 1 : 1 / zoom_;
    const double first = random.uniform(1 - widest, 1 - narrowest) / 2;
    const double last = random.uniform(1 - widest, 1 - narrowest) / 2;
    const auto jittered = [&](Index side) {
      const Index begin = std::lround((first + random.uniform(-jitter_, jitter_)) * real(side));
      const Index end = std::lround((1 - last + random.uniform(-jitter_, jitter_)) * real(side));
      return begin < end ? Range{begin, end} : Range{0, side};
    };
    return {jittered(image.height), jittered(image.width)};
  }

  /// The part of the image, or of the grey around it, that would fill the input.
  Rectangle view_of(ImageSize image, ImageSize input, Random& random) const {
    const Rectangle view =
        as_darknet_ ? zoomed_by_the_edges(image, random) : zoomed_about_the_centre(image, random);
    if (!letterbox_) return view;
    // By the image's proportions, not the view's, so that jitter still varies them.
    const double too_wide = real(image.width * input.height) / real(image.height * input.width);
    return {scaled(view.rows, std::max(too_wide, 1.0)),
            scaled(view.columns, std::max(1 / too_wide, 1.0))};
  }

  void draw(const Tile& tile, const data::Canvas& canvas, Random& random,
            std::vector<Truth>& truths) const {
    const data::Annotation annotation = split_->annotation(tile.sample);
    const ImageSize whole{annotation.height, annotation.width};
    const Rectangle view = view_of(whole, canvas.size, random);
    const bool flip = random.chance(flip_);
    const data::Warp how{
        .source = {visible_in(tile.place.rows, canvas.size.height, view.rows, whole.height, false),
                   visible_in(tile.place.columns, canvas.size.width, view.columns, whole.width,
                              flip)},
        .target = tile.place,
        .flip = flip,
        .fill = kGrey};
    const std::size_t earlier = truths.size();
    add_truths(annotation, how, canvas.size, truths);
    const Rectangle covered = data::draw(*split_, tile.sample, whole, how, canvas);
    const data::Timed timed("colours");
    change_colours(canvas, covered,
                   {random.uniform(-colours_.hue, colours_.hue),
                    either_way(random, colours_.saturation), either_way(random, colours_.value)});
    if (blur_ > 0) {
      const std::array<Index, 3> sizes{0, 1, blur_};
      blur(canvas, tile.place, sizes.at(random.below(std::ssize(sizes))),
           std::span(truths).subspan(earlier));
    }
    if (noise_ > 0 && random.chance(0.5)) add_noise(canvas, tile.place, noise_, random);
  }

  const data::Split* split_;
  std::unique_ptr<data::Sampler> sampler_;
  Scales scales_;
  Index capacity_;
  std::uint64_t seed_;
  /// The largest changes.
  HsvChange colours_;
  double flip_;
  double jitter_;
  double zoom_;
  double mosaic_;
  double mixup_;
  Index blur_;
  double noise_;
  bool letterbox_;
  bool as_darknet_;
};

}  // namespace

std::vector<config::Key> augment_keys() {
  using config::number;
  return {
      number("augment.hue", "0", "The largest shift of hue, in turns of the colour circle.")
          .between(0, 1),
      number("augment.saturation", "1", "Saturation is multiplied or divided by up to this.")
          .between(0.1, 10),
      number("augment.exposure", "1", "Brightness is multiplied or divided by up to this.")
          .between(0.1, 10),
      number("augment.flip", "0.5", "The probability of mirroring left and right.").between(0, 1),
      number("augment.jitter", "0", "Each edge moves in or out by up to this share of the side.")
          .at_least(0)
          .below(0.5),
      number("augment.zoom", "1",
             "Images are enlarged or shrunk by up to this factor; below 1, only shrunk.")
          .between(0.1, 10),
      number("augment.mosaic", "0", "The probability that a sample is made of four images.")
          .between(0, 1),
      number("augment.mixup", "0", "The probability that a sample is the mean of two pictures.")
          .between(0, 1),
      config::integer("augment.blur", "0",
                      "Above 0, a third of the images are blurred outside their boxes, and a third "
                      "throughout with a window of this size; at 1, also outside their boxes.")
          .between(0, 1000),
      number("augment.noise", "0", "The deviation of the noise that brightens half of the images.")
          .between(0, kMostNoise),
      number("augment.multiscale", "1",
             "The input's size in training varies by up to this factor, either way.")
          .between(1, 2),
      config::integer("augment.multiscale_every", "10",
                      "Steps between changes of the input's size.")
          .at_least(1),
      config::integer("augment.multiscale_unit", config::kOptional,
                      "The input's sides are multiples of this, if not of the network's stride.")
          .between(1, 4096),
      config::integers(
          "augment.largest_steps", config::kOptional,
          "After the first of these steps and up to the second, the input has its largest size.")
          .of_length(2)
          .at_least(0),
      config::text("augment.form", "even",
                   "With `darknet`, sizes and zoom are drawn as Darknet draws them.")
          .one_of({"even", "darknet"}),
  };
}

Scales::Scales(const detect::Setup& setup, Index stride)
    : period_(setup.recipe->integer("augment.multiscale_every")), seed_(setup.seed) {
  const config::Recipe& recipe = *setup.recipe;
  const double most = recipe.number("augment.multiscale");
  const Index unit =
      recipe.has("augment.multiscale_unit") ? recipe.integer("augment.multiscale_unit") : stride;
  const bool as_darknet = recipe.text("augment.form") == "darknet";
  const auto draws = as_darknet ? darknet_sizes : even_sizes;
  for (const ImageSize size : most == 1 ? std::vector{setup.size} : draws(setup.size, most, unit)) {
    if (sizes_.empty() || size.height > sizes_.back().height || size.width > sizes_.back().width) {
      sizes_.push_back(size);
    }
    lots_.push_back(std::ssize(sizes_) - 1);
  }
  if (as_darknet) opening_ = {0, period_};
  if (recipe.has("augment.largest_steps")) {
    const std::vector<Index> steps = recipe.integers("augment.largest_steps");
    closing_ = {steps[0], steps[1]};
  }
}

Index Scales::at(Index step) const {
  for (const Range steps : {opening_, closing_}) {
    if (steps.begin <= step && step < steps.end) return lots_.back();
  }
  return lots_[Random(seed_, step / period_, 0, "darknet size").below(std::ssize(lots_))];
}

Index truth_capacity(const detect::Setup& setup) {
  const Index tiles = setup.recipe->number("augment.mosaic") > 0 ? kMosaicTiles : 1;
  return setup.capacity(setup.recipe->number("augment.mixup") > 0 ? 2 * tiles : tiles);
}

std::unique_ptr<data::Feed> augmented_feed(const detect::Setup& setup, const Scales& scales) {
  return std::make_unique<AugmentedFeed>(setup, scales);
}

}  // namespace lockstep::tasks::darknet
