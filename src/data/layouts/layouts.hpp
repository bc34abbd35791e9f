#pragma once

#include <filesystem>

#include "lockstep/data/layouts/source.hpp"

// A layout is a test of a folder, a function that fills in a Source whose root passed the test, and
// a row of the table in source.cpp.

namespace lockstep::data {

bool is_market(const std::filesystem::path& folder);
bool is_veri(const std::filesystem::path& folder);
bool is_msmt(const std::filesystem::path& folder);
bool has_reid_tables(const std::filesystem::path& folder);
/// Lists a re-identification dataset in the layout of Market-1501, VeRi, MSMT17 or tables.
void list_identities(Source& source);
/// Lists the source if its root is a table of images, or a folder of which its `datasets` choose
/// some. Otherwise it does nothing, and gives false.
bool list_chosen_identities(Source& source);

bool is_idx(const std::filesystem::path& folder);
void list_idx(Source& source);

bool is_imagenet(const std::filesystem::path& folder);
/// Whether `folder` has a tar file for each class, or splits with class folders. With `--format
/// imagenet`, their validation images may have any names.
bool has_class_archives(const std::filesystem::path& folder);
void list_imagenet(Source& source);

/// Lists the source if its root is a COCO file or a YOLO description, or holds the files `named`.
bool list_named_detection(Source& source, const AnnotationFiles& named);

bool is_coco(const std::filesystem::path& folder);
void list_coco(Source& source);

bool is_voc(const std::filesystem::path& folder);
void list_voc(Source& source);

bool has_yolo_description(const std::filesystem::path& folder);
bool has_yolo_labels(const std::filesystem::path& folder);
void list_yolo(Source& source);

/// Lists the source if its description, or the files that are named for it, are of text.
bool list_named_text(Source& source);

bool is_paddleocr(const std::filesystem::path& folder);
void list_paddleocr(Source& source);

bool is_pytorchocr(const std::filesystem::path& folder);
void list_pytorchocr(Source& source);

bool is_icdar(const std::filesystem::path& folder);
void list_icdar(Source& source);

bool has_split_class_folders(const std::filesystem::path& folder);
void list_split_class_folders(Source& source);

bool has_class_folders(const std::filesystem::path& folder);
void list_class_folders(Source& source);

}  // namespace lockstep::data
