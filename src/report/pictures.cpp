#include "lockstep/report/pictures.hpp"

#include "lockstep/io/image_encoding.hpp"
#include "lockstep/store/history.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/illustrator.hpp"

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
  write_worst(file, worst);
  file.save(path, {}, like);
}

Pictures Pictures::read(const std::filesystem::path& path) {
  const io::Hdf5Reader file(path);
  if (file.attribute<Index>("/", "format_version") > store::kFormatVersion) {
    throw store::NewerFormat("{} is from a newer Lockstep.", path.string());
  }
  return {read_group(file, "samples"), read_group(file, "predictions"),
          file.attribute<Index>("/", "step"), read_worst(file)};
}

std::vector<Picture> worst_pictures(const tasks::Task& task, const tasks::Details& details) {
  std::vector<Picture> pictures;
  const auto illustrator = task.illustrator();
  for (const Index image : details.errors.worst) {
    const auto items = details.worst.find(image);
    if (!illustrator || items == details.worst.end()) break;
    const tasks::Details one{.examples = {*items},
                             .errors = {.threshold = details.errors.threshold}};
    for (const auto& [drawn, caption] : illustrator->examples(one)) {
      pictures.push_back({io::encode_jpeg(drawn), caption});
    }
  }
  return pictures;
}

void write_worst(io::Hdf5Writer& file, const std::vector<Picture>& worst) {
  if (!worst.empty()) write_group(file, "worst", worst);
}

std::vector<Picture> read_worst(const io::Hdf5Reader& file) {
  return file.contains("worst") ? read_group(file, "worst") : std::vector<Picture>();
}

}  // namespace lockstep::report
