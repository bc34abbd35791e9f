#include "run/predict/out_folder.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>

#include <boost/locale/utf.hpp>

#include "lockstep/data/layouts/own_files.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/image_encoding.hpp"
#include "lockstep/io/video.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr const char* kPictures = "pictures";

io::Origin origin_of_predictions(const fs::path& path, const PredictionJob& subject) {
  try {
    const io::Hdf5Reader file(path);
    if (file.attribute<std::string>("/", "content") != kPredictions) return io::Origin::unknown;
    const bool same =
        file.has_attribute("/", "job") && file.attribute<std::string>("/", "job") == subject.job;
    return same ? io::Origin::same_job : io::Origin::other_job;
  } catch (const BadInput&) {
    return io::Origin::unknown;
  }
}

void write_draft(const fs::path& file, std::string_view bytes, std::ios::openmode mode) {
  // Not through an AtomicFile, whose two syncs would take longer than the model does.
  std::ofstream stream(file, std::ios::binary | mode);
  stream << bytes;
  stream.close();
  if (!stream) {
    throw Failure("cannot write {}: {}{}", file.string(), std::generic_category().message(errno),
                  errno == ENOENT ? ". Every host must see --out" : "");
  }
}

}  // namespace

std::string as_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string valid;
  while (!text.empty()) {
    const char* next = text.data();
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.data() + text.size());
    const bool legal = point != utf::illegal && point != utf::incomplete;
    const std::size_t length = legal ? next - text.data() : 1;
    valid += legal ? std::string(text.substr(0, length))
                   : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(length);
  }
  return valid;
}

std::string OutFolder::picture_name(Index row, const ImageFile& image) {
  constexpr std::size_t kLongestStem = 48;
  std::string stem = as_utf8(fs::path(image.path).stem().string().substr(0, kLongestStem));
  // What some file system or other does not allow.
  const auto awkward = [](unsigned char byte) {
    return byte < ' ' || R"(\<>:"|?*)"sv.find(static_cast<char>(byte)) != std::string_view::npos;
  };
  std::ranges::replace_if(stem, awkward, '_');
  return fmt::format("{}/{:0{}}-{}.{}", kPictures, row, data::kPictureRowDigits, stem,
                     io::is_video_file(image.path) ? "mp4" : "jpg");
}

std::unique_ptr<io::Outputs> OutFolder::outputs() const {
  return std::make_unique<io::Outputs>(path_,
                                       "was not written by `predict`. Choose another --out.");
}

void OutFolder::expect(io::Outputs& outputs, const PredictionJob& subject) const {
  for (const fs::path& folder : {path_, path_ / kPictures}) {
    if (std::error_code ignored; fs::exists(folder, ignored) && !fs::is_directory(folder)) {
      throw BadInput("{} is a file, and must be a folder. Choose another --out.", folder.string());
    }
  }
  std::set<std::string> pictures;
  for (const std::vector<ImageFile>* files : {&subject.images, &subject.videos}) {
    for (Index row = 0; subject.pictures && row < std::ssize(*files); ++row) {
      pictures.insert(picture_name(row, (*files)[row]));
    }
  }
  for (const std::string& name : data::names_in(path_ / kPictures)) {
    if (data::is_predicted_picture(path_ / kPictures / name))
      pictures.insert(fs::path(kPictures) / name);
  }

  // The other files are of the job that the HDF5 file is of, which is therefore asked first.
  const auto job = std::make_shared<io::Origin>(io::Origin::other_job);
  const auto of_that_job_if = [job](bool own) { return own ? *job : io::Origin::unknown; };
  outputs.expect({kPredictionsHdf5}, [job, &subject](const fs::path& file) {
    return *job = origin_of_predictions(file, subject);
  });
  outputs.expect({kPredictionsJson}, [=](const fs::path& file) {
    return of_that_job_if(data::is_predictions_json(file));
  });
  outputs.expect(std::move(pictures), [=](const fs::path& file) {
    return of_that_job_if(data::is_predicted_picture(file));
  });
}

void OutFolder::write_picture(const fs::path& file, const io::Image& picture) {
  std::error_code shows_below;
  fs::create_directory(file.parent_path(), shows_below);
  write_draft(file, io::encode_jpeg(picture).insert(data::kPictureMarkOffset, data::kPictureMark),
              std::ios::trunc);
}

void OutFolder::mark_video(const fs::path& file) {
  write_draft(file, data::kVideoMark, std::ios::app);
}

}  // namespace lockstep::run
