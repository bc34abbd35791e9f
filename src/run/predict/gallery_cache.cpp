#include "run/predict/gallery_cache.hpp"

#include <algorithm>
#include <chrono>

#include "lockstep/base/hash.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/versions.hpp"

namespace lockstep::run {

namespace fs = std::filesystem;

fs::path gallery_cache_file(const PredictOptions& options) {
  Hasher hasher;
  const auto add = [&](const fs::path& path) {
    hasher.add((fs::weakly_canonical(fs::absolute(path)) / "").string());
  };
  add(options.model);
  std::ranges::for_each(options.gallery, add);
  return io::user_cache_dir() / "lockstep" / "galleries" / (hasher.hex() + ".h5");
}

std::vector<std::string> chunk_keys(const ReadyModel& model, std::span<const ImageFile> gallery) {
  Hasher of_model;
  of_model.add(model.fingerprint()).add(model.recipe().yaml());
  for (const store::Facts& facts : {model.hardware().platform, io::library_versions()}) {
    for (const auto& [name, value] : facts) of_model.add(name).add(value);
  }
  std::vector<std::string> keys;
  while (!gallery.empty()) {
    const auto chunk = gallery.first(std::min(model.chunk(), std::ssize(gallery)));
    Hasher key;
    key.add(of_model.hex());
    for (const ImageFile& image : chunk) key.add(image.hash);
    keys.push_back(key.hex());
    gallery = gallery.subspan(chunk.size());
  }
  return keys;
}

KeptFeatures read_kept_features(const fs::path& file) {
  try {
    const io::Hdf5Reader reader(file);
    KeptFeatures features;
    for (const std::string& key : reader.datasets()) features[key] = reader.read_array<float>(key);
    std::error_code read_only;
    fs::last_write_time(file, fs::file_time_type::clock::now(), read_only);
    return features;
  } catch (const BadInput&) {
    return {};
  }
}

void keep_features(const fs::path& file, const KeptFeatures& features, Log& log) {
  constexpr std::chrono::days kKeptFor(30);
  try {
    // The features may tell people apart.
    fs::create_directories(file.parent_path());
    fs::permissions(file.parent_path(), fs::perms::owner_all);
    io::Hdf5Writer writer;
    for (const auto& [key, values] : features) writer.write(key, values);
    writer.save(file);
    std::error_code gone;
    for (const fs::path& other : fs::directory_iterator(file.parent_path())) {
      if (fs::last_write_time(other, gone) < fs::file_time_type::clock::now() - kKeptFor) {
        fs::remove(other, gone);
      }
    }
  } catch (const std::runtime_error& error) {
    log.warn("The gallery's features are not kept for later jobs: {}", error.what());
  }
}

}  // namespace lockstep::run
