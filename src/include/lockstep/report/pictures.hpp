#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::report {

inline constexpr const char* kPicturesFile = "pictures.h5";

struct Picture {
  /// The bytes of a JPEG file.
  std::string file;
  std::string caption;
};

/// What a run keeps so that its report needs neither the dataset nor a device.
struct Pictures {
  /// Training samples, as the model gets them.
  std::vector<Picture> samples;
  std::vector<Picture> predictions;
  /// The step of the model that made the predictions.
  Index step = 0;

  /// `like` is as for an io::AtomicFile.
  void save(const std::filesystem::path& path, const std::filesystem::path& like = {}) const;
  /// Throws BadInput.
  static Pictures read(const std::filesystem::path& path);
};

}  // namespace lockstep::report
