#include "lockstep/report/pictures.hpp"

#include "lockstep/store/history.hpp"

namespace lockstep::report {
namespace {

void write_group(io::Hdf5Writer& file, const std::string& group,
                 const std::vector<Picture>& pictures) {
  std::vector<std::uint8_t> images;
  std::vector<Index> offsets{0};
  std::vector<std::string> captions;
  for (const Picture& picture : pictures) {
    images.insert(images.end(), picture.file.begin(), picture.file.end());
    offsets.push_back(std::ssize(images));
    captions.push_back(picture.caption);
  }
  file.write(group + "/images", images);
  file.write(group + "/offsets", offsets);
  file.write(group + "/captions", captions);
}

std::vector<Picture> read_group(const io::Hdf5Reader& file, const std::string& group) {
  const auto bytes = file.read_array<std::uint8_t>(group + "/images");
  const std::string images(bytes.begin(), bytes.end());
  const auto offsets = file.read_array<Index>(group + "/offsets");
  std::vector<Picture> pictures;
  for (std::string& caption : file.read_strings(group + "/captions")) {
    const Index begin = offsets.at(pictures.size());
    const Index end = offsets.at(pictures.size() + 1);
    pictures.push_back({images.substr(begin, end - begin), std::move(caption)});
  }
  return pictures;
}

}  // namespace

void Pictures::save(const std::filesystem::path& path, const std::filesystem::path& like) const {
  io::Hdf5Writer file;
  file.set_attribute("/", "format_version", store::kFormatVersion);
  file.set_attribute("/", "content", std::string("pictures"));
  file.set_attribute("/", "step", step);
  write_group(file, "samples", samples);
  write_group(file, "predictions", predictions);
  file.save(path, {}, like);
}

Pictures Pictures::read(const std::filesystem::path& path) {
  const io::Hdf5Reader file(path);
  if (file.attribute<Index>("/", "format_version") > store::kFormatVersion) {
    throw store::NewerFormat("{} is from a newer Lockstep.", path.string());
  }
  return {read_group(file, "samples"), read_group(file, "predictions"),
          file.attribute<Index>("/", "step")};
}

}  // namespace lockstep::report
