#pragma once

#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>

#include "lockstep/base/error.hpp"

#include "support/datasets.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::testing {

/// The contents of each file, by its relative path.
inline std::map<std::string, std::string> files_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    files[entry.path().lexically_relative(folder)] =
        entry.is_regular_file() ? contents_of(entry.path()) : "";
  }
  return files;
}

/// Archives all of `folder` with the system's tar, in an order that is not the sorted one.
inline void make_tar(const std::filesystem::path& folder, const std::filesystem::path& file,
                     const std::string& options = "") {
  std::filesystem::create_directories(file.parent_path());
  const std::string command = fmt::format("cd '{}' && ls -Ar | tar {} -cf '{}' -T -",
                                          folder.string(), options, file.string());
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) != 0) throw Failure("this failed: {}", command);
}

/// One dataset in several forms: "sorted" into class folders, with the images of val also "flat",
/// the classes also in "class_tars", and the "download" of two tar files and Kaggle's labels.
/// Validation image i, from 1, has the class i * 2 % 3.
inline void write_imagenet(const std::filesystem::path& root) {
  const DatasetShape shape{.height = 8, .width = 8};
  for (int label = 0; label < 3; ++label) {
    const std::string name = fmt::format("n0{}", label);
    for (int i = 0; i < 5; ++i) {
      write_image(root / "sorted/train" / name / fmt::format("{}_{}.JPEG", name, i), shape, label,
                  i);
    }
    make_tar(root / "sorted/train" / name, root / "class_tars" / (name + ".tar"));
  }
  std::string solution = "ImageId,PredictionString\n";
  for (int i = 4; i >= 1; --i) {
    const int label = i * 2 % 3;
    const std::string name = fmt::format("ILSVRC2012_val_{:08}", i);
    for (const std::string& folder : {fmt::format("sorted/val/n0{}", label), std::string("flat")}) {
      write_image(root / folder / (name + ".JPEG"), shape, label, 10 + i);
    }
    solution += fmt::format("{0},n0{1} 1 2 3 4 n0{1} 0 0 7 7 \n", name, label);
  }
  make_tar(root / "class_tars", root / "download/ILSVRC2012_img_train.tar");
  make_tar(root / "flat", root / "download/ILSVRC2012_img_val.tar");
  write_bytes(root / "download/LOC_val_solution.csv", solution);
}

}  // namespace lockstep::testing
