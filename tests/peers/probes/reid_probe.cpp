// Shows test_reid_{augmentation,ranking}.py what happens before and after the model.
//
//   operate FILE NAME NUMBER...        one of Pillow's operations: the pixels
//   feed    SHARDS STEP KEY=VALUE...   that step's batch: the pixels, then the views
//   rank    FILE QUERIES KEY=VALUE...  the metrics of a safetensors file of features, labels and
//                                      cameras, the queries first; may run under mpirun

#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/tasks/model_keys.hpp"

#include "data/augment/rand_augment.hpp"
#include "tasks/reid/evaluation.hpp"
#include "tasks/reid/input.hpp"

namespace lockstep::tasks {
namespace {

using Arguments = std::vector<std::string>;

void print(std::span<const std::byte> bytes) {
  if (std::fwrite(bytes.data(), bytes.size(), 1, stdout) != 1) throw Failure("cannot write");
}

config::Recipe recipe_of(const Arguments& args) {
  config::Settings overrides;
  std::transform(args.begin() + 3, args.end(), std::back_inserter(overrides),
                 config::parse_override);
  return make_recipe(config::shared_keys(), config::parse_yaml("{task: reid, batch: 8}", "recipe"),
                     overrides);
}

void operate(const Arguments& args) {
  namespace pillow = data::pillow;
  constexpr pillow::Fill kGrey{128, 128, 128};
  io::Image image = io::decode_image(io::read_image_bytes(args.at(1)), args.at(1));
  const auto number = [&](std::size_t i) { return std::stod(args.at(3 + i)); };
  const auto filter = [&] { return static_cast<pillow::Filter>(std::stoi(args.at(3))); };
  const std::map<std::string, std::function<void()>> operations{
      {"invert", [&] { pillow::invert(image); }},
      {"equalize", [&] { pillow::equalize(image); }},
      {"autocontrast", [&] { pillow::autocontrast(image); }},
      {"solarize", [&] { pillow::solarize(image, number(0)); }},
      {"posterize", [&] { pillow::posterize(image, std::stoi(args.at(3))); }},
      {"brightness", [&] { pillow::scale_brightness(image, number(0)); }},
      {"contrast", [&] { pillow::scale_contrast(image, number(0)); }},
      {"saturation", [&] { pillow::scale_saturation(image, number(0)); }},
      {"sharpness", [&] { pillow::scale_sharpness(image, number(0)); }},
      {"hue", [&] { pillow::turn_hue(image, number(0)); }},
      {"rotate", [&] { pillow::rotate(image, number(1), filter(), kGrey); }},
      {"rand",
       [&] {
         const auto operation = static_cast<data::RandOperation>(std::stoi(args.at(4)));
         apply_operation(image, operation, number(2), filter(), {124, 116, 104});
       }},
      {"transform", [&] {
         const pillow::Affine map{number(1), number(2), number(3), number(4), number(5), number(6)};
         pillow::transform(image, map, filter(), kGrey);
       }}};
  operations.at(args.at(2))();
  print(std::as_bytes(std::span(image.pixels)));
}

void feed(const Arguments& args) {
  const config::Recipe recipe = recipe_of(args);
  const data::Dataset dataset(args.at(1));
  const LabelledImages images(recipe, {std::ssize(dataset.class_names()), &dataset});
  const auto feed = reid::training_feed(recipe, images);
  const Index step = std::stoll(args.at(2));
  const NamedTensors batch =
      data::Loader(*feed, {0, recipe.integer("batch")}, {step, step + 1}, 1).next();
  print(batch.at("pixels").bytes);
  print(batch.at("augmentations").bytes);
}

void rank(const Arguments& args) {
  comm::World world;
  NamedTensors tensors = io::read_safetensors(args.at(1));
  const std::size_t queries = std::stoull(args.at(2));
  const auto labels = tensors.at("labels").as<std::int32_t>();
  const auto cameras = tensors.at("cameras").as<std::int32_t>();
  const auto device = device::open_cpu({});
  const Metrics metrics = reid::rank_gallery(world, *device, std::move(tensors.at("features")),
                                             {labels.first(queries), cameras.first(queries)},
                                             {labels.subspan(queries), cameras.subspan(queries)},
                                             reid::ranking_options(recipe_of(args)));
  if (world.rank() != world.size() - 1) return;
  for (const auto& [name, value] : metrics) fmt::print("{} {}\n", name, value);
}

}  // namespace
}  // namespace lockstep::tasks

int main(int argc, char** argv) try {
  namespace tasks = lockstep::tasks;
  const tasks::Arguments args(argv + 1, argv + argc);
  if (args.size() < 3) throw lockstep::BadInput("too few arguments");
  if (args[0] == "operate") tasks::operate(args);
  if (args[0] == "feed") tasks::feed(args);
  if (args[0] == "rank") tasks::rank(args);
  return 0;
} catch (const std::exception& error) {
  return std::fputs(error.what(), stderr) < 0 ? 1 : 2;
}
