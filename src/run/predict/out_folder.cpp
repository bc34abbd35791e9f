#include "run/predict/out_folder.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>

#include <boost/locale/utf.hpp>

#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/image_encoding.hpp"

#include "data/folders.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr const char* kPictures = "pictures";
constexpr std::size_t kRowDigits = 6;
/// A JPEG comment, and its place: after the JFIF header.
constexpr std::string_view kMark = "\xFF\xFE\x00\x12lockstep predict"sv;
constexpr std::size_t kMarkOffset = 20;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// A job that is killed may leave an empty file.
bool is_empty_or_has(const fs::path& file, std::size_t offset, std::string_view text) {
  std::error_code ignored;
  if (!fs::is_regular_file(fs::symlink_status(file, ignored))) return false;
  std::string head(offset + text.size(), '\0');
  std::ifstream(file, std::ios::binary).read(head.data(), std::ssize(head));
  return head.ends_with(text) || fs::is_empty(file, ignored);
}

bool holds_predictions(const fs::path& file) {
  try {
    return io::Hdf5Reader(file).attribute<std::string>("/", "content") == kPredictions;
  } catch (const BadInput&) {
    return false;
  }
}

[[noreturn]] void refuse_foreign_file(const fs::path& file) {
  throw BadInput("{} exists, and was not written by `predict`. Choose another --out.",
                 file.string());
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
  return fmt::format("{}/{:0{}}-{}.jpg", kPictures, row, kRowDigits, stem);
}

bool OutFolder::is_old_picture(const fs::path& file) const {
  const std::string name = file.filename();
  const std::size_t digits = name.find_first_not_of("0123456789");
  std::error_code ignored;
  return name.ends_with(".jpg") && digits >= kRowDigits && name[digits] == '-' &&
         fs::equivalent(fs::absolute(file).parent_path(), path_ / kPictures, ignored) &&
         is_empty_or_has(file, kMarkOffset, kMark);
}

void OutFolder::check(std::span<const ImageFile> pictured) const {
  if (is_there(path_) && !fs::is_directory(path_)) {
    throw BadInput("--out {} is a file, and must be a folder.", path_.string());
  }
  const std::string opening = fmt::format(R"({{"content":"{}",)", kPredictions);
  if (is_there(json()) && !is_empty_or_has(json(), 0, opening)) refuse_foreign_file(json());
  if (is_there(hdf5()) && !holds_predictions(hdf5())) refuse_foreign_file(hdf5());
  if (pictured.empty() || !is_there(path_ / kPictures)) return;
  if (!fs::is_directory(path_ / kPictures)) refuse_foreign_file(path_ / kPictures);
  for (Index row = 0; row < std::ssize(pictured); ++row) {
    const fs::path file = path_ / picture_name(row, pictured[row]);
    if (is_there(file) && !is_old_picture(file)) refuse_foreign_file(file);
  }
}

void OutFolder::clear() const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw BadInput("Cannot make --out {}: {}.", path_.string(), error.message());
  data::remove_abandoned(path_, std::chrono::hours(24));
  fs::remove(json());
  fs::remove(hdf5());
  for (const std::string& name : data::names_in(path_ / kPictures)) {
    if (const fs::path file = path_ / kPictures / name; is_old_picture(file)) fs::remove(file);
  }
}

void OutFolder::write_picture(const std::string& name, const io::Image& picture) const {
  const std::string bytes = io::encode_jpeg(picture).insert(kMarkOffset, kMark);
  std::error_code shows_below;
  fs::create_directories(path_ / kPictures, shows_below);
  // Not through an AtomicFile, whose two syncs would take longer than the model does.
  std::ofstream file(path_ / name, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  if (!file) {
    throw Failure("cannot write {}: {}", (path_ / name).string(),
                  std::generic_category().message(errno));
  }
}

}  // namespace lockstep::run
