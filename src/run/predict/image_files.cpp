#include "run/predict/image_files.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/ranges.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/layouts/own_files.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/image_part.hpp"
#include "lockstep/io/video.hpp"

#include "run/predict/rounds.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// Ends each item of a message, since no path holds this character.
constexpr char kEnd = '\0';

struct FileSearch {
  Videos videos = Videos::passed_over;
  std::string found;
  Index strays = 0;
  /// The folders being searched, outermost first.
  std::vector<fs::path> open;

  bool wants(const fs::path& file) const {
    return io::is_video_file(file) ? videos == Videos::listed : io::is_image_file(file);
  }

  void add(const fs::path& operand) {
    std::error_code error;
    const fs::file_status status = fs::status(operand, error);
    if (fs::is_directory(status)) return add_folder(operand);
    if (error) throw BadInput("{}: {}.", operand.string(), error.message());
    // As a shell's `*` brings along the labels beside the images.
    if (!fs::is_regular_file(status) || !wants(operand)) {
      ++strays;
    } else if (data::is_predicted_picture(operand)) {
      throw BadInput("{} is a picture of an earlier `predict`. Name the file that it shows.",
                     operand.string());
    } else {
      found += operand.string() + kEnd;
    }
  }

  void add_folder(const fs::path& folder) {
    const fs::path real = fs::canonical(folder);
    if (std::ranges::count(open, real) > 0) return;  // A symbolic link goes in a circle.
    open.push_back(real);
    const data::Listing listing = data::list_folder(folder);
    for (const std::string& name : listing.files) {
      const fs::path file = folder / name;
      if (wants(file)) {
        found += file.string() + kEnd;
      } else {
        ++strays;
      }
    }
    for (const std::string& name : listing.folders) add_folder(folder / name);
    open.pop_back();
  }
};

std::string hash_of_image(std::span<const std::byte> bytes) {
  return Hasher().add(bytes).hex();
}

std::string hash_of_video(const fs::path& path) {
  constexpr std::uint64_t kPiece = std::uint64_t{1} << 20U;
  const io::InputFile file(path);
  Hasher hasher;
  std::vector<std::byte> piece;
  for (std::uint64_t at = 0; at < file.size(); at += kPiece) {
    piece.resize(std::min(kPiece, file.size() - at));
    file.read(at, piece);
    hasher.add(piece);
    note_progress();
  }
  return hasher.hex();
}

/// "height width hash ", or "0 0 - " and the fault.
std::string inspect(const ImageFile& file, bool skip_bad) {
  if (!file.pixels.empty()) return fmt::format("{} {} - ", file.size.height, file.size.width);
  const std::string& path = file.path;
  try {
    if (io::is_video_file(path)) {
      io::VideoReader video(path);
      // Where damage is skipped, the frames around it still count.
      if (!skip_bad) video.skip_to_end();
      return fmt::format("{} {} {} ", video.format().height, video.format().width,
                         hash_of_video(path));
    }
    const auto bytes = io::read_image_bytes(path);
    const io::Image image = io::measure_image(bytes, path);
    return fmt::format("{} {} {} ", image.height, image.width, hash_of_image(bytes));
  } catch (const BadInput& fault) {
    return fmt::format("0 0 - {}", fault.what());
  }
}

std::vector<std::string> faults_of(std::span<const ImageFile> files) {
  std::vector<std::string> faults;
  for (const ImageFile& file : files) {
    if (!file.fault.empty()) faults.push_back(file.fault);
  }
  return faults;
}

}  // namespace

std::vector<ImageFile> list_images(const Job& job, const std::vector<fs::path>& operands,
                                   Videos videos) {
  const ActivityScope activity("listing the images");
  std::istringstream paths(job.world->on_root([&] {
    FileSearch search{videos};
    for (const fs::path& operand : operands) search.add(operand);
    if (search.found.empty()) {
      throw BadInput(
          "There is no image in {}{}. JPEG, PNG, WebP, TIFF, BMP and PNM files are read{}.",
          operands.front().string(), operands.size() > 1 ? " or the others" : "",
          videos == Videos::listed ? ", and videos such as MP4, MOV, MKV and AVI"
                                   : " here, and no videos");
    }
    if (search.strays > 0) job.log->info("Passed over {}.", counted(search.strays, "other file"));
    return std::move(search.found);
  }));
  std::vector<ImageFile> files;
  for (std::string path; std::getline(paths, path, kEnd);) files.push_back({path});
  return files;
}

std::vector<std::string> check_images(const Job& job, std::vector<ImageFile>& files, int threads) {
  const auto work = [&](Range part) {
    std::vector<std::string> verdicts(part.size());
    for_each_on_threads(part, threads, [&](Index i) {
      verdicts[i - part.begin] = inspect(files[i], job.skip_bad) + kEnd;
    });
    return fmt::format("{}", fmt::join(verdicts, ""));
  };
  const auto take = [&](Range part, std::string_view result) {
    std::istringstream verdicts{std::string(result)};
    for (ImageFile& file : std::span(files).subspan(part.begin, part.size())) {
      verdicts >> file.size.height >> file.size.width >> file.hash;
      verdicts.ignore();
      std::getline(verdicts, file.fault, kEnd);
    }
  };
  run_rounds(job, {"checking", std::ssize(files), 1, work, take});
  return remove_unreadable(job, files);
}

void refuse_unreadable(const Job& job, std::span<const ImageFile> files, bool others_left) {
  constexpr std::size_t kMostNamed = 10;
  std::vector<std::string> faults = faults_of(files);
  if (faults.empty() || (job.skip_bad && others_left)) return;
  const bool has_video = std::ranges::any_of(files, [](const ImageFile& file) {
    return !file.fault.empty() && io::is_video_file(file.path);
  });
  const std::string count = counted(std::ssize(faults), has_video ? "file" : "image");
  faults.resize(std::min(faults.size(), kMostNamed));
  const bool may_skip = !job.skip_bad && (others_left || has_video);
  throw BadInput("{} cannot be read{}:\n  {}", count,
                 may_skip ? ". To go on with what can, add --skip-bad" : "",
                 fmt::join(faults, "\n  "));
}

std::vector<std::string> remove_unreadable(const Job& job, std::vector<ImageFile>& files,
                                           bool has_other_input) {
  std::vector<std::string> faults = faults_of(files);
  refuse_unreadable(job, files, has_other_input || faults.size() < files.size());
  for (const std::string& fault : faults) job.log->warn("skipped {}", fault);
  std::erase_if(files, [](const ImageFile& file) { return !file.fault.empty(); });
  return faults;
}

io::Image FileImages::image(Index index, Index reduction) const {
  const ImageFile& file = files_[index];
  if (!file.pixels.empty()) {
    return {file.size.height, file.size.width, {file.pixels.begin(), file.pixels.end()}};
  }
  const auto bytes = io::read_image_bytes(file.path);
  if (hash_of_image(bytes) != file.hash) throw BadInput("{}: it changed during the job", file.path);
  return io::decode_image(bytes, file.path, reduction, file.bits);
}

}  // namespace lockstep::run
