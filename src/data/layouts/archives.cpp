// Images in tar files, which are read in place. Indexing costs a seek for each image, so the ranks
// share it.

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/layouts/source.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/tar.hpp"

#include "data/layouts/classes.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// A tar file on disk, or inside one.
struct Archive {
  /// The index of the file on disk, among the source's files.
  Index file = 0;
  std::string origin;
  std::optional<io::TarMember> within;
};

Archive add_archive(Source& source, const std::string& file) {
  source.files.push_back(file);
  return {std::ssize(source.files) - 1, file};
}

io::TarIndex index_of(const Source& source, const Archive& archive) {
  const io::InputFile file(source.root / source.files[archive.file]);
  const io::TarMember whole{.size = static_cast<Index>(file.size())};
  return io::index_tar(file, archive.within.value_or(whole), source.root / archive.origin,
                       [&] { source.pack_ranks->advance(); });
}

std::vector<io::TarIndex> index_together(const Source& source,
                                         const std::vector<Archive>& archives) {
  const auto index_one = [&](Index i) {
    WorkResult findings;
    for (const auto& [path, member] : index_of(source, archives[i])) {
      if (std::ranges::any_of(fs::path(path), is_litter, &fs::path::native)) continue;
      findings.texts.push_back(path);
      findings.numbers.insert(findings.numbers.end(),
                              {member.offset, member.size, member.plain ? 1 : 0});
    }
    return findings;
  };
  std::vector<io::TarIndex> indices;
  for (const auto& [paths, numbers] : source.pack_ranks->share(std::ssize(archives), index_one)) {
    io::TarIndex& index = indices.emplace_back();
    for (std::size_t i = 0; i < paths.size(); ++i) {
      index[paths[i]] = {numbers[3 * i], numbers[3 * i + 1], numbers[3 * i + 2] != 0};
    }
  }
  return indices;
}

void add_member(Source& source, const Archive& archive, const std::string& path,
                const io::TarMember& member, std::vector<ListedImage>& images) {
  std::string origin = archive.origin + '/' + path;
  if (!io::is_image_file(source.root / origin)) {
    ++source.stray_files;
  } else if (member.plain) {
    images.push_back({std::move(origin), {archive.file, member.offset, member.size}});
  } else {
    source.faults.push_back(
        fmt::format("{}: a link or a sparse file; make the archive with `tar --dereference`",
                    (source.root / origin).string()));
  }
}

void add_classes(Source& source, const std::vector<Archive>& archives, ImagesByClass& classes) {
  const std::vector<io::TarIndex> indices = index_together(source, archives);
  for (std::size_t i = 0; i < archives.size(); ++i) {
    std::vector<ListedImage>& images = classes[fs::path(archives[i].origin).stem()];
    if (!images.empty()) {
      throw BadInput("{} is the second of that class; keep one",
                     (source.root / archives[i].origin).string());
    }
    for (const auto& [path, member] : indices[i]) {
      add_member(source, archives[i], path, member, images);
    }
    if (images.empty()) source.notes.push_back(note_of_no_class(archives[i].origin));
  }
  std::erase_if(classes, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace

bool is_tar_name(const std::string& name) {
  return lower_case(name).ends_with(".tar");
}

ImagesByClass list_class_archives(Source& source, const std::vector<std::string>& files) {
  std::vector<Archive> archives;
  archives.reserve(files.size());
  for (const std::string& file : files) archives.push_back(add_archive(source, file));
  ImagesByClass classes;
  add_classes(source, archives, classes);
  return classes;
}

ImagesByClass list_split_archive(Source& source, const std::string& file) {
  const Archive outer = add_archive(source, file);
  const std::vector<io::TarIndex> index = index_together(source, {outer});
  ImagesByClass classes;
  std::vector<Archive> inner;
  for (const auto& [path, member] : index.front()) {
    if (is_tar_name(path)) {
      inner.push_back({outer.file, fmt::format("{}/{}", file, path), member});
    } else {
      add_member(source, outer, path, member, classes[fs::path(path).parent_path().filename()]);
    }
  }
  add_classes(source, inner, classes);
  return classes;
}

}  // namespace lockstep::data
