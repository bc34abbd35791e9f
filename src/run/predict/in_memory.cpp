#include "run/predict/in_memory.hpp"

#include <algorithm>

#include "lockstep/run/data/image_bits.hpp"

#include "run/predict/predicting.hpp"

namespace lockstep::run {
namespace {

ImageFile as_image_file(const PixelView& view, Index place) {
  const auto [height, width] = view.size;
  if (height * width == 0 || height * width > io::kMaxImagePixels) {
    throw BadInput("Image {} has {} x {} pixels, but must have from 1 to {}.", place, width, height,
                   io::kMaxImagePixels);
  }
  return {.size = view.size, .pixels = view.pixels};
}

}  // namespace

std::vector<PredictedImage> predict_in_memory(const Job& job, const ReadyModel& model,
                                              std::span<const ImageInput> inputs,
                                              const Search& search) {
  const Predicting predicting{&job, &model, model.selection(search)};
  if (inputs.empty()) return {};
  std::vector<ImageFile> files;
  for (Index place = 0; place < std::ssize(inputs); ++place) {
    if (const auto* path = std::get_if<std::filesystem::path>(&inputs[place])) {
      std::ranges::move(list_images(job, {*path}), std::back_inserter(files));
    } else {
      files.push_back(as_image_file(std::get<PixelView>(inputs[place]), place));
    }
  }
  check_images(job, files, predicting.threads());
  for (ImageFile& file : files) file.bits = image_bits_of(model.recipe());

  std::vector<PredictedImage> results;
  const auto keep = [&](Index row, const tasks::Prediction& prediction) {
    results.push_back({files[row], prediction});
  };
  run_pass(predicting, files,
           {.activity = "predicting", .on_decoded = [](Index, const io::Image&) {}, .take = keep});
  remove_unreadable(job, files);
  return results;
}

}  // namespace lockstep::run
