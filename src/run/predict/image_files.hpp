#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/tasks/predictor.hpp"

namespace lockstep::run {

struct ImageFile {
  /// As the user named it or its folder.
  std::string path;
  data::ImageSize size;
  /// A hash of the file's bytes.
  std::string hash;
  /// As for io::decode_image.
  int bits = io::kWideBits;
};

/// Collective; rank 0 lists. The images among and below `operands`, in their order and then by
/// name. Throws BadInput if there are none.
std::vector<ImageFile> list_images(const Job& job,
                                   const std::vector<std::filesystem::path>& operands);

/// Collective. Decodes each image and notes its size and hash. Throws BadInput if any is
/// unreadable; or, if the job skips those, removes them and says "file: fault" of each.
std::vector<std::string> check_images(const Job& job, std::vector<ImageFile>& files, int threads);

class FileImages final : public tasks::Images {
 public:
  explicit FileImages(std::span<const ImageFile> files) : files_(files) {}

  Index size() const override { return std::ssize(files_); }
  io::Image image(Index index, Index reduction) const override;
  data::ImageSize size_of(Index index) const override { return files_[index].size; }

 private:
  std::span<const ImageFile> files_;
};

}  // namespace lockstep::run
