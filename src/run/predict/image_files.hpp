#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/tasks/predictor.hpp"

namespace lockstep::run {

/// An image or a video.
struct ImageFile {
  /// As the user named it or its folder.
  std::string path;
  data::ImageSize size;
  /// A hash of the file's bytes.
  std::string hash;
  /// As for io::decode_image.
  int bits = io::kWideBits;
  /// "file: fault", once it is known to be unreadable.
  std::string fault;
  /// For an image that is in memory and has no path: its RGB values, which the caller owns.
  std::span<const std::uint8_t> pixels;
};

enum class Videos { passed_over, listed };

/// Collective; rank 0 lists. The images among and below `operands`, in their order and then by
/// name. Throws BadInput if there are none.
std::vector<ImageFile> list_images(const Job& job,
                                   const std::vector<std::filesystem::path>& operands,
                                   Videos videos = Videos::passed_over);

/// Collective. Notes each file's size and hash, or the fault that shows without decoding it, and
/// then does as `remove_unreadable`.
std::vector<std::string> check_images(const Job& job, std::vector<ImageFile>& files, int threads);

/// Throws BadInput if any of `files` has a fault, unless the job skips those and others are left.
void refuse_unreadable(const Job& job, std::span<const ImageFile> files, bool others_left = true);
/// Does as `refuse_unreadable`, removes the files that have a fault, and gives those faults.
std::vector<std::string> remove_unreadable(const Job& job, std::vector<ImageFile>& files,
                                           bool has_other_input = false);

/// Files that have been checked. `image` throws BadInput for one whose pixels are damaged, or that
/// has changed since.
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
