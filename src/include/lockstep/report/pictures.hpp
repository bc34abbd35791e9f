#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/io/hdf5.hpp"

namespace lockstep::tasks {
class Task;
struct Details;
}  // namespace lockstep::tasks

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
  /// That model's worst images, the worst first.
  std::vector<Picture> worst;

  /// `like` is as for an io::AtomicFile.
  void save(const std::filesystem::path& path, const std::filesystem::path& like = {}) const;
  /// Throws BadInput.
  static Pictures read(const std::filesystem::path& path);
};

/// The worst images of an evaluation by `task`; none if it draws no pictures.
std::vector<Picture> worst_pictures(const tasks::Task& task, const tasks::Details& details);

/// As pictures.h5 holds them, and the results of `eval` too.
void write_worst(io::Hdf5Writer& file, const std::vector<Picture>& worst);
std::vector<Picture> read_worst(const io::Hdf5Reader& file);

}  // namespace lockstep::report
