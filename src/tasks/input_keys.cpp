#include "tasks/input_keys.hpp"

#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"

namespace lockstep::tasks {
namespace {

constexpr std::array kSplits{"train", "val", "test"};

}  // namespace

std::vector<config::Key> statistics_keys(const char* mean, const char* deviation) {
  return {config::numbers("image.mean", mean, "Subtracted from red, green and blue; white is 1.")
              .of_length(3)
              .between(0, 1)
              .binds_weights(),
          config::numbers("image.std", deviation,
                          "Divides red, green and blue after the mean is subtracted.")
              .of_length(3)
              .between(1e-3, 1)
              .binds_weights()};
}

nn::PixelStatistics pixel_statistics(const config::Recipe& recipe) {
  nn::PixelStatistics statistics;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  std::ranges::transform(recipe.numbers("image.mean"), statistics.mean.begin(), narrow);
  std::ranges::transform(recipe.numbers("image.std"), statistics.deviation.begin(), narrow);
  return statistics;
}

std::vector<config::Key> annotation_keys(std::string_view kinds) {
  std::vector<config::Key> keys;
  for (const char* split : kSplits) {
    keys.push_back(config::text(fmt::format("data.{}_annotations", split), config::kOptional,
                                fmt::format("Under --data: {}.", kinds)));
    keys.push_back(config::text(fmt::format("data.{}_images", split), config::kOptional,
                                "The folder of the images that this split's annotations name."));
  }
  return keys;
}

void name_annotation_files(const config::Recipe& recipe, data::PackOptions& options) {
  for (const char* split : kSplits) {
    const std::string images = fmt::format("data.{}_images", split);
    const std::string annotations = fmt::format("data.{}_annotations", split);
    if (recipe.has(annotations)) {
      options.annotation_files.splits[split] = {recipe.has(images) ? recipe.text(images) : "",
                                                recipe.text(annotations)};
    } else if (recipe.has(images)) {
      throw BadInput("{}: {} has no use without {}; set both", recipe.origin(images), images,
                     annotations);
    }
  }
}

data::Interval interval(const config::Recipe& recipe, std::string_view key) {
  const std::vector<double> ends = recipe.numbers(key);
  if (ends[0] > ends[1]) {
    throw BadInput("{}: {} must have its smaller number first", recipe.origin(key), key);
  }
  return {ends[0], ends[1]};
}

graph::Value input_for(graph::Graph& graph, data::Field field) {
  field.shape.insert(field.shape.begin(), graph.batch());
  return graph.input(field.name, {field.dtype, field.shape});
}

}  // namespace lockstep::tasks
