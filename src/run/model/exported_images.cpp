#include "lockstep/run/model/exported_images.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>

#include "lockstep/io/files.hpp"
#include "lockstep/io/safetensors.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

constexpr const char* kImagesKey = "training_images";
constexpr const char* kCompleteKey = "training_images_complete";
constexpr int kChecksumDigits = 16;
/// A safetensors header may have 100 MB.
constexpr std::size_t kMostExportedImages = 6'000'000;

store::TrainingImages images_in(store::Facts metadata) {
  store::TrainingImages images{.complete = metadata[kCompleteKey] == "true"};
  for (std::string_view rest = metadata[kImagesKey]; !rest.empty();) {
    const std::string_view digits = rest.substr(0, kChecksumDigits);
    const auto read = std::from_chars(digits.data(), digits.data() + digits.size(),
                                      images.checksums.emplace_back(), /*base=*/16);
    if (read.ptr - digits.data() != kChecksumDigits) return {.complete = false};
    rest.remove_prefix(kChecksumDigits);
  }
  std::ranges::sort(images.checksums);
  return images;
}

bool is_our_darknet_export(const fs::path& file) {
  const fs::path cfg = fs::path(file).replace_extension(".cfg");
  std::error_code ignored;
  return file.extension() == ".weights" && fs::is_regular_file(cfg, ignored) &&
         io::read_file(cfg).find(kTrainedRemark) != std::string::npos;
}

}  // namespace

store::Facts metadata_for(const store::TrainingImages& images) {
  if (images.checksums.size() > kMostExportedImages) return {};
  return {{kImagesKey, fmt::format("{:016x}", fmt::join(images.checksums, ""))},
          {kCompleteKey, images.complete ? "true" : "false"}};
}

store::TrainingImages recorded_images(const Weights& weights) {
  if (weights.run) return weights.run->training_images;
  if (weights.structure) return images_in(io::read_safetensors_metadata(weights.file));
  return {.complete = !is_our_darknet_export(weights.file)};
}

}  // namespace lockstep::run
