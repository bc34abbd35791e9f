#include "data/augment/policies.hpp"

#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "data/augment/pillow.hpp"

namespace lockstep::data {
namespace {

using pillow::Filter;

enum class Operation {
  autocontrast,
  colour,
  contrast,
  equalize,
  invert,
  posterize,
  rotate,
  sharpness,
  shear,
  solarize
};

struct Stage {
  Operation operation{};
  double probability = 0;
  int level = 0;
};

using enum Operation;

constexpr std::array<std::array<Stage, 2>, 25> kImageNetPolicy{{
    {{{posterize, 0.4, 8}, {rotate, 0.6, 9}}}, {{{solarize, 0.6, 5}, {autocontrast, 0.6}}},
    {{{equalize, 0.8}, {equalize, 0.6}}},      {{{posterize, 0.6, 7}, {posterize, 0.6, 6}}},
    {{{equalize, 0.4}, {solarize, 0.2, 4}}},   {{{equalize, 0.4}, {rotate, 0.8, 8}}},
    {{{solarize, 0.6, 3}, {equalize, 0.6}}},   {{{posterize, 0.8, 5}, {equalize, 1}}},
    {{{rotate, 0.2, 3}, {solarize, 0.6, 8}}},  {{{equalize, 0.6}, {posterize, 0.4, 6}}},
    {{{rotate, 0.8, 8}, {colour, 0.4, 0}}},    {{{rotate, 0.4, 9}, {equalize, 0.6}}},
    {{{equalize, 0}, {equalize, 0.8}}},        {{{invert, 0.6}, {equalize, 1}}},
    {{{colour, 0.6, 4}, {contrast, 1, 8}}},    {{{rotate, 0.8, 8}, {colour, 1, 2}}},
    {{{colour, 0.8, 8}, {solarize, 0.8, 7}}},  {{{sharpness, 0.4, 7}, {invert, 0.6}}},
    {{{shear, 0.6, 5}, {equalize, 1}}},        {{{colour, 0.4, 0}, {equalize, 0.6}}},
    {{{equalize, 0.4}, {solarize, 0.2, 4}}},   {{{solarize, 0.6, 5}, {autocontrast, 0.6}}},
    {{{invert, 0.6}, {equalize, 1}}},          {{{colour, 0.6, 4}, {contrast, 1, 8}}},
    {{{equalize, 0.8}, {equalize, 0.6}}},
}};

double either_sign(Random& random) {
  return random.chance(0.5) ? 1 : -1;
}

/// What a level of the policy means to each operation.
struct Strength {
  double degrees = 0;
  Filter rotation_filter{};
  double shear = 0;
  Filter shear_filter{};
  int bits = 0;
  double threshold = 0;
  double factor = 0;
};

Strength draw_strength(int level, Form form, Random& random) {
  const double sign = either_sign(random);
  if (form == Form::of_2020) {
    return {.degrees = level * (30.0 / 9),
            .rotation_filter = Filter::nearest,
            .shear = sign * level * (0.3 / 9),
            .shear_filter = Filter::bicubic,
            .bits = static_cast<int>(std::lround(8 - level * (4.0 / 9))),
            .threshold = 256 - level * (256.0 / 9),
            .factor = 1 + sign * level * 0.1};
  }
  const double share = level / 10.0;
  const Filter filter = random.chance(0.5) ? Filter::bilinear : Filter::bicubic;
  return {.degrees = sign * share * 30,
          .rotation_filter = filter,
          .shear = sign * share * 0.3,
          .shear_filter = filter,
          .bits = 4 + static_cast<int>(share * 4),
          .threshold = std::floor(share * 256),
          .factor = share * 1.8 + 0.1};
}

void apply(Operation operation, const Strength& by, io::Image& image) {
  constexpr pillow::Fill kGrey{128, 128, 128};
  switch (operation) {
    case autocontrast:
      pillow::autocontrast(image);
      break;
    case colour:
      pillow::scale_saturation(image, by.factor);
      break;
    case contrast:
      pillow::scale_contrast(image, by.factor);
      break;
    case equalize:
      pillow::equalize(image);
      break;
    case invert:
      pillow::invert(image);
      break;
    case posterize:
      pillow::posterize(image, by.bits);
      break;
    case rotate:
      pillow::rotate(image, by.degrees, by.rotation_filter, kGrey);
      break;
    case sharpness:
      pillow::scale_sharpness(image, by.factor);
      break;
    case shear:
      pillow::transform(image, {1, by.shear, 0, 0, 1, 0}, by.shear_filter, kGrey);
      break;
    case solarize:
      pillow::solarize(image, by.threshold);
      break;
  }
}

/// Ahrens and Dieter's rejection method, for a shape of at most 1.
double draw_gamma(double shape, Random& random) {
  const double bound = 1 + shape / std::numbers::e;
  for (;;) {
    const double p = bound * (1 - random.uniform());
    const double x = p <= 1 ? std::pow(p, 1 / shape) : -std::log((bound - p) / shape);
    if (random.chance(p <= 1 ? std::exp(-x) : std::pow(x, shape - 1))) return x;
  }
}

std::vector<double> draw_dirichlet(Index count, double concentration, Random& random) {
  std::vector<double> shares(count);
  double sum = 0;
  for (double& share : shares) sum += share = draw_gamma(concentration, random);
  for (double& share : shares) share /= sum;
  return shares;
}

/// One of AugMix's nine operations, at a severity of 1 in 10. Both forms have five of them.
void disturb(io::Image& image, Form form, Random& random) {
  const double share = random.uniform(0.1, 1) / 10;
  const double signed_share = share * either_sign(random);
  const double factor = share * 1.8 + 0.1;
  const auto shift = [&](Index extent) {
    return std::trunc(signed_share * static_cast<double>(extent) / 3);
  };
  const auto move = [&](const pillow::Affine& map) {
    pillow::transform(image, map, Filter::bilinear, {});
  };
  switch (random.below(9) + (form == Form::of_2020 ? 4 : 0)) {
    case 0:
      pillow::rotate(image, std::trunc(signed_share * 30), Filter::bilinear, {});
      break;
    case 1:
      pillow::solarize(image, 256 - std::trunc(share * 256));
      break;
    case 2:
      move({1, 0, shift(image.width), 0, 1, 0});
      break;
    case 3:
      move({1, 0, 0, 0, 1, shift(image.height)});
      break;
    case 4:
      pillow::autocontrast(image);
      break;
    case 5:
      pillow::equalize(image);
      break;
    case 6:
      pillow::posterize(image, 4);
      break;
    case 7:
      move({1, signed_share * 0.3, 0, 0, 1, 0});
      break;
    case 8:
      move({1, 0, 0, signed_share * 0.3, 1, 0});
      break;
    case 9:
      pillow::scale_saturation(image, factor);
      break;
    case 10:
      pillow::scale_contrast(image, factor);
      break;
    case 11:
      pillow::scale_brightness(image, factor);
      break;
    default:
      pillow::scale_sharpness(image, factor);
  }
}

}  // namespace

void auto_augment(io::Image& image, Form form, Random& random) {
  for (const Stage& stage : kImageNetPolicy[random.below(std::ssize(kImageNetPolicy))]) {
    if (!random.chance(stage.probability)) continue;
    apply(stage.operation, draw_strength(stage.level, form, random), image);
  }
}

void jitter_colours(io::Image& image, const Jitter& jitter, Random& random) {
  const auto scale = [&](void (*operation)(io::Image&, double), double range) {
    if (range > 0) operation(image, random.uniform(std::max(1 - range, 0.0), 1 + range));
  };
  for (const Index turn : random.permutation(4)) {
    if (turn == 0) scale(pillow::scale_brightness, jitter.brightness);
    if (turn == 1) scale(pillow::scale_contrast, jitter.contrast);
    if (turn == 2) scale(pillow::scale_saturation, jitter.saturation);
    if (turn == 3 && jitter.hue > 0) {
      pillow::turn_hue(image, random.uniform(-jitter.hue, jitter.hue));
    }
  }
}

void turn_and_scale(io::Image& image, Random& random) {
  constexpr double kDegree = std::numbers::pi / 180;
  const double angle = random.uniform(-10, 10) * kDegree;
  const double scale = random.uniform(0.9, 1.1);
  const double slant = std::tan(random.uniform(-0.1, 0.1) * kDegree);
  const double cosine = std::cos(angle) / scale;
  const double sine = std::sin(angle) / scale;
  const pillow::Affine inverse{cosine - sine * slant, sine + cosine * slant, 0, -sine, cosine, 0};
  pillow::transform(image, pillow::about_centre(inverse, image), Filter::nearest, {});
}

void aug_mix(io::Image& image, Form form, Random& random) {
  constexpr Index kChains = 3;
  const double concentration = form == Form::of_2020 ? 1 : 0.1;
  const double mixed = draw_dirichlet(2, concentration, random)[0];
  std::vector<double> mix(image.pixels.size());
  for (const double weight : draw_dirichlet(kChains, concentration, random)) {
    io::Image chain = image;
    const Index depth = form == Form::of_2020 ? 1 + random.below(3) : 1;
    for (Index i = 0; i < depth; ++i) disturb(chain, form, random);
    for (std::size_t i = 0; i < mix.size(); ++i) mix[i] += weight * chain.pixels[i];
  }
  for (std::size_t i = 0; i < mix.size(); ++i) {
    image.pixels[i] = static_cast<std::uint8_t>((1 - mixed) * image.pixels[i] + mixed * mix[i]);
  }
}

}  // namespace lockstep::data
