#include "run/predict/image_files.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/ranges.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/layouts/own_files.hpp"

#include "run/predict/rounds.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// Ends each item of a message, since no path holds this character.
constexpr char kEnd = '\0';

struct Search {
  std::string found;
  Index strays = 0;
  /// The folders being searched, outermost first.
  std::vector<fs::path> open;

  void add(const fs::path& operand) {
    std::error_code error;
    const fs::file_status status = fs::status(operand, error);
    if (fs::is_directory(status)) return add_folder(operand);
    if (error) throw BadInput("{}: {}.", operand.string(), error.message());
    // As a shell's `*` brings along the labels beside the images.
    if (!fs::is_regular_file(status) || !io::is_image_file(operand)) {
      ++strays;
    } else if (data::is_predicted_picture(operand)) {
      throw BadInput("{} is a picture of an earlier `predict`. Name the image that it shows.",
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
      if (io::is_image_file(file)) {
        found += file.string() + kEnd;
      } else {
        ++strays;
      }
    }
    for (const std::string& name : listing.folders) add_folder(folder / name);
    open.pop_back();
  }
};

/// "height width hash ", or "0 0 - " and the fault.
std::string inspect(const std::string& path) {
  try {
    const auto bytes = io::read_image_bytes(path);
    const io::Image image = io::decode_image(bytes, path);
    return fmt::format("{} {} {} ", image.height, image.width,
                       Hasher().add(std::as_bytes(std::span(bytes))).hex());
  } catch (const BadInput& fault) {
    return fmt::format("0 0 - {}", fault.what());
  }
}

[[noreturn]] void refuse(std::vector<std::string> faults, bool all) {
  constexpr std::size_t kMostNamed = 10;
  const std::string count = counted(std::ssize(faults), "image");
  faults.resize(std::min(faults.size(), kMostNamed));
  throw BadInput("{} cannot be read{}:\n  {}", count,
                 all ? "" : ". To go on without, add --skip-bad", fmt::join(faults, "\n  "));
}

}  // namespace

std::vector<ImageFile> list_images(const Job& job, const std::vector<fs::path>& operands) {
  const ActivityScope activity("listing the images");
  std::istringstream paths(job.world->on_root([&] {
    Search search;
    for (const fs::path& operand : operands) search.add(operand);
    if (search.found.empty()) {
      throw BadInput(
          "There is no image in {}{}. JPEG, PNG, WebP, TIFF, BMP and PNM files are read.",
          operands.front().string(), operands.size() > 1 ? " or the others" : "");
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
    for_each_on_threads(part, threads,
                        [&](Index i) { verdicts[i - part.begin] = inspect(files[i].path) + kEnd; });
    return fmt::format("{}", fmt::join(verdicts, ""));
  };
  std::vector<std::string> faults;
  const auto take = [&](Range part, std::string_view result) {
    std::istringstream verdicts{std::string(result)};
    for (ImageFile& file : std::span(files).subspan(part.begin, part.size())) {
      std::string fault;
      verdicts >> file.size.height >> file.size.width >> file.hash;
      verdicts.ignore();
      std::getline(verdicts, fault, kEnd);
      if (file.size.height == 0) faults.push_back(std::move(fault));
    }
  };
  run_rounds(job, {"checking", std::ssize(files), 1, work, take});
  const bool all = faults.size() == files.size();
  if (!faults.empty() && (all || !job.skip_bad)) refuse(faults, all);
  for (const std::string& fault : faults) job.log->warn("skipped {}", fault);
  std::erase_if(files, [](const ImageFile& file) { return file.size.height == 0; });
  return faults;
}

io::Image FileImages::image(Index index, Index reduction) const {
  const std::string& path = files_[index].path;
  return io::decode_image(io::read_image_bytes(path), path, reduction, files_[index].bits);
}

}  // namespace lockstep::run
