// text_probe SHARDS SPLIT MAPS.safetensors OUT.h5 [curved] [threshold_first]
//
// MAPS holds a probability map for some samples, by number. For each, writes
// /<sample>/{marks,thresholds} at the image's own size, the detections as {points,lengths,scores},
// and their tally.

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "lockstep/data/dataset.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/safetensors.hpp"

#include "tasks/text/metric.hpp"
#include "tasks/text/targets.hpp"

namespace lockstep::tasks::text {
namespace {

void probe(const std::vector<std::string>& arguments) {
  const auto has = [&](const char* word) { return std::ranges::count(arguments, word) > 0; };
  const data::Dataset dataset(arguments.at(1));
  io::Hdf5Writer out;
  for (const auto& [name, map] : io::read_safetensors(arguments.at(3))) {
    const data::Annotation image = dataset.split(arguments.at(2)).annotation(std::stol(name));
    const ImageSize size{image.height, image.width};
    Tensor marks = Tensor::zeros(DType::u8, {size.height, size.width});
    Tensor thresholds = Tensor::zeros(DType::f32, marks.shape);
    draw_targets(regions_of(image), {.threshold_first = has("threshold_first")},
                 {size, marks.as<std::uint8_t>(), thresholds.as<float>()});
    out.write(name + "/marks", marks);
    out.write(name + "/thresholds", thresholds);

    const std::vector<Detection> found =
        find_text(map.as<float>(), {map.shape[0], map.shape[1]}, size, {.polygons = has("curved")});
    std::vector<double> points;
    std::vector<Index> lengths;
    std::vector<double> scores;
    for (const auto& [polygon, score] : found) {
      for (const auto& [x, y] : polygon) points.insert(points.end(), {x, y});
      lengths.push_back(std::ssize(polygon));
      scores.push_back(score);
    }
    out.write(name + "/points", points);
    out.write(name + "/lengths", lengths);
    out.write(name + "/scores", scores);
    const Tally tally = match(regions_of(image), found);
    out.write(name + "/tally", std::vector{tally.matches, tally.truths, tally.detections});
  }
  out.save(arguments.at(4));
}

}  // namespace
}  // namespace lockstep::tasks::text

int main(int argc, char** argv) {
  try {
    lockstep::tasks::text::probe({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
