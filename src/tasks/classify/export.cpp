#include "lockstep/base/numbers.hpp"
#include "lockstep/tasks/labelled_images.hpp"

#include "tasks/exporters.hpp"

namespace lockstep::tasks {

using namespace std::string_literals;

Exporter::Settings preprocessing(const LabelledImages& images) {
  const data::EvaluationOptions options = images.evaluation_options(false);
  data::ImageSize size = options.crop_from.value_or(options.size);
  if (const auto fraction = options.crop_fraction) {
    size = {share_of(1 / *fraction, options.size.height),
            share_of(1 / *fraction, options.size.width)};
  }
  Exporter::Settings settings{
      {"resize", options.crop_fraction ? "cover"s : "stretch"s},
      {"size", std::vector{size.height, size.width}},
      {"library", "pillow"s},
      {"filter", options.interpolation == data::Interpolation::bicubic ? "bicubic"s : "bilinear"s}};
  if (options.crop_fraction || options.crop_from) {
    settings["crop"] = std::vector{options.size.height, options.size.width};
  }
  return settings;
}

std::shared_ptr<const Exporter> classify::exporter(const LabelledImages& images, bool multi_label) {
  const std::string head = images.backbone().classifier_names().front();
  const auto for_peer = [head](NamedTensors tensors) {
    return nn::renamed(std::move(tensors), [&](const std::string& name) {
      return name.starts_with("fc.") ? head + name.substr(2) : name;
    });
  };
  const bool timm = head == "head" || head == "head.fc";
  return std::make_shared<Exporter>(
      Exporter{.preprocess = preprocessing(images),
               .postprocess = {{multi_label ? "sigmoid" : "softmax", true}},
               .peer = timm ? "timm" : "torchvision",
               .for_peer = for_peer});
}

}  // namespace lockstep::tasks
