#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lockstep/data/layouts/source.hpp"

#include "data/layouts/survey/label_files.hpp"

// A layout is a row of one of the two tables in source.cpp. Paths are relative to the tree's root.

namespace lockstep::data {

/// A layout that is found by the content of its label files, wherever they lie.
struct Reader {
  std::string_view format;
  std::string_view looks_like;
  /// No two readers claim one file. Null if it has no label files.
  bool (*claims)(const Glance&);
  /// Fills in a source whose `format` is this one. It gives no splits if it finds none.
  void (*read)(Source&);
};

/// Of readings that agree, the earlier is taken.
std::span<const Reader> readers();
/// Null if there is none.
const Reader* find_reader(std::string_view format);

bool is_coco(const Glance& file);
void read_coco(Source& source);
bool is_voc(const Glance& file);
void read_voc(Source& source);
bool is_yolo(const Glance& file);
void read_yolo(Source& source);
bool is_cvat(const Glance& file);
void read_cvat(Source& source);
bool is_labelme(const Glance& file);
void read_labelme(Source& source);
bool is_box_table(const Glance& file);
void read_box_tables(Source& source);

bool is_paddleocr(const Glance& file);
void read_paddleocr(Source& source);
bool is_pytorchocr(const Glance& file);
void read_pytorchocr(Source& source);
bool is_mmocr(const Glance& file);
void read_mmocr(Source& source);
bool is_icdar(const Glance& file);
void read_icdar(Source& source);

bool is_class_table(const Glance& file);
void read_class_tables(Source& source);
void read_class_folders(Source& source);

// These layouts are known by the names in their top folder, and say themselves which files count.
// The tests list single folders, and are not collective.

bool is_market(Tree& tree, const std::string& folder);
bool is_veri(Tree& tree, const std::string& folder);
bool is_msmt(Tree& tree, const std::string& folder);
bool is_vehicleid(Tree& tree, const std::string& folder);
bool is_veriwild(Tree& tree, const std::string& folder);
bool has_reid_tables(Tree& tree, const std::string& folder);
bool has_query_and_gallery(Tree& tree, const std::string& folder);
void read_identities(Source& source);
/// Makes the classes of a source that was read as class folders its identities.
void read_classes_as_people(Source& source);

bool is_idx(Tree& tree, const std::string& folder);
void read_idx_files(Source& source);

bool is_imagenet(Tree& tree, const std::string& folder);
/// Whether `folder` has a tar file for each class.
bool has_class_archives(Tree& tree, const std::string& folder);
void read_imagenet(Source& source);

bool has_yolo_description(Tree& tree, const std::string& folder);
void read_described_yolo(Source& source);

// These give false, and do nothing, unless the user has named the dataset's files.

/// The root is a label file or a YOLO description, or holds the files `named`.
bool read_named_files(Source& source, const AnnotationFiles& named);
/// The root is a table of identities, or a folder of which the source's `datasets` choose some.
bool read_chosen_identities(Source& source);

/// Starts the survey of `root`, which becomes the source's.
void survey_from(Source& source, const std::filesystem::path& root);

}  // namespace lockstep::data
