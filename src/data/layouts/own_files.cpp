#include "lockstep/data/layouts/own_files.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <system_error>

#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/outputs.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// A run's text files bear no mark, and are known by the HDF5 files beside them.
bool is_of_a_run(const fs::path& file, const std::string& name) {
  constexpr std::array<std::string_view, 6> kNames{"recipe.yaml",     "log.txt",     "report.html",
                                                   "detections.json", "profile.txt", "trace.json"};
  return (std::ranges::count(kNames, name) > 0 || name.starts_with("events.out.tfevents.")) &&
         (io::has_checksum_header(file.parent_path() / "results.h5") ||
          io::has_checksum_header(file.parent_path() / "checkpoint.h5"));
}

}  // namespace

bool is_predicted_picture(const fs::path& file) {
  const std::string name = file.filename();
  const std::size_t digits = name.find_first_not_of("0123456789");
  if (digits == std::string::npos || digits < kPictureRowDigits || name[digits] != '-')
    return false;
  if (name.ends_with(".jpg")) return io::has_text(file, kPictureMark, kPictureMarkOffset);
  std::error_code shows_below;
  return name.ends_with(".mp4") &&
         io::has_text(file, kVideoMark, fs::file_size(file, shows_below) - kVideoMark.size());
}

bool is_predictions_json(const fs::path& file) {
  return io::has_text(file, R"({"content":"predictions",)");
}

bool is_own_file(const fs::path& file) {
  const std::string name = file.filename();
  if (name.ends_with(".h5")) return io::has_checksum_header(file);
  if (name.ends_with(".html") && io::has_text(file, kDatasetPageMark)) return true;
  if (name == "predictions.json") return is_predictions_json(file);
  if (name.ends_with(".detections.json")) {
    return io::has_checksum_header(fs::path(file).replace_extension().replace_extension(".h5"));
  }
  return is_predicted_picture(file) || is_of_a_run(file, name);
}

bool is_own_folder(const fs::path& folder) {
  bool any = false;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_litter(entry->path().filename().native())) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink(error) || !entry->is_directory(error)) {
      if (!entry->is_regular_file(error) || !is_own_file(entry->path())) return false;
      any = true;
    }
  }
  return any && !error;
}

}  // namespace lockstep::data
