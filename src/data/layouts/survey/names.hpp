#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// What the names of files and folders say. Paths have forward slashes, and "" is the root.

namespace lockstep::data {

/// With forward slashes, and without `.` or a final slash.
std::string tidy_path(std::string_view text);
/// An absolute `name` stays as it is.
std::string joined(std::string_view folder, std::string_view name);
std::string folder_of(std::string_view path);
std::string name_of(std::string_view path);
std::string stem_of(std::string_view path);
/// In lower case, with its dot.
std::string extension_of(std::string_view path);
std::vector<std::string> parts_of(std::string_view path);
/// Whether `path` is `folder`, or below it.
bool lies_in(std::string_view path, std::string_view folder);
/// The deepest folder in which both lie.
std::string common_folder(std::string_view first, std::string_view second);

/// With each accent apart from its letter, as macOS may write it and Windows does not.
std::string decomposed(const std::string& name);
/// Equal for names that differ only in letter case, Unicode form or percent-encoding.
std::string name_key(std::string_view name);
/// The key of a file's name without the extension of an image.
std::string image_key(std::string_view path);
/// As valid UTF-8: any other byte becomes `\xNN`.
std::string spelt_out(const std::string& name);

/// In lower case: "ch4_TrainImages" has ch, 4, train and images.
std::vector<std::string> words_in(std::string_view name);
bool has_word(std::string_view name, std::initializer_list<std::string_view> words);

struct SplitName {
  /// "train", "val", "test", or empty.
  std::string split;
  /// Of two names for one split, the lower is meant: `train`, then `train2017`, then `train_old`.
  int rank = 0;

  /// Whether the name says nothing else, but perhaps a number.
  bool is_plain() const;
};

/// By whole words, so `festival` names none. Nor does a name with the words of two splits.
SplitName split_named(std::string_view name);

/// The lower, the more usual `name` is for a folder of images. `kUnusualFolder` for any other.
int image_folder_rank(std::string_view name);
inline constexpr int kUnusualFolder = 100;
const std::vector<std::string>& usual_image_folders();

/// Whether a folder of this name holds masks or other pictures that are made from the images.
bool names_masks(std::string_view name);
/// Whether a folder of this name holds a manual's illustrations.
bool names_manual(std::string_view name);
/// Whether a folder of this name is no part of the labelled data: a manual, or a model's results.
bool names_aside(std::string_view name);

}  // namespace lockstep::data
