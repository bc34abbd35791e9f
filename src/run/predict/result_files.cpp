#include "run/predict/result_files.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace lockstep::run {
namespace {

using tasks::OutputKind;
using tasks::PredictedItem;
using tasks::Prediction;

constexpr std::int64_t kVersion = 1;

bool has_items(const PredictionJob& subject) {
  return subject.output_kind != OutputKind::features || !subject.gallery.empty();
}

bool names_classes(const PredictionJob& subject) {
  return has_logits(subject.output_kind) || subject.output_kind == OutputKind::boxes;
}

std::string json_text(const std::string& text) {
  return nlohmann::json(as_utf8(text)).dump();
}

template <class Items, class Format>
std::string json_list(const Items& items, const Format& format) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ",") + format(item);
  return '[' + list + ']';
}

/// A float is written in the fewest digits that read back as its bits.
std::string to_json(const PredictedItem& item, const PredictionJob& subject) {
  if (subject.output_kind == OutputKind::polygons) {
    const auto pair = [](data::Point point) { return fmt::format("[{},{}]", point.x, point.y); };
    return fmt::format(R"({{"score":{},"points":{}}})", item.score, json_list(item.polygon, pair));
  }
  const std::string named = names_classes(subject)
                                ? R"("class":)" + json_text(subject.classes.names.at(item.label))
                                : R"("file":)" + json_text(subject.gallery.at(item.label).path);
  const std::string box = subject.output_kind == OutputKind::boxes
                              ? fmt::format(R"(,"box":[{}])", fmt::join(item.box, ","))
                              : "";
  return fmt::format(R"({{"label":{},{},"score":{}{}}})", item.label, named, item.score, box);
}

/// An object that is left open.
std::string file_as_json(Index row, const ImageFile& file, const PredictionJob& subject) {
  std::string text = fmt::format(R"({{"file":{},"width":{},"height":{})", json_text(file.path),
                                 file.size.width, file.size.height);
  if (subject.pictures) text += R"(,"picture":)" + json_text(OutFolder::picture_name(row, file));
  return text;
}

/// The end of an image's or a frame's object.
std::string found_as_json(const Prediction& prediction, const PredictionJob& subject) {
  if (!has_items(subject)) return "}";
  const auto item_as_json = [&](const PredictedItem& item) { return to_json(item, subject); };
  return R"(,"found":)" + json_list(prediction.items, item_as_json) + '}';
}

std::string opening(const PredictionJob& subject) {
  std::string text =
      fmt::format(R"({{"content":"{}","format_version":{},"task":{},"fingerprint":"{}",)",
                  kPredictions, kVersion, json_text(subject.task), subject.fingerprint);
  const auto& [names, ids] = subject.classes;
  if (names_classes(subject)) {
    text += fmt::format("\n\"class_names\":{},", json_list(names, json_text));
    if (!ids.empty()) text += fmt::format("\n\"class_ids\":[{}],", fmt::join(ids, ","));
  }
  return text + "\n\"images\":[";
}

void write_list(io::Hdf5Writer& file, const std::string& group, std::span<const ImageFile> images) {
  std::vector<std::string> paths;
  std::vector<std::int32_t> heights;
  std::vector<std::int32_t> widths;
  for (const auto& [path, size, hash, bits, fault, pixels] : images) {
    paths.push_back(path);
    heights.push_back(static_cast<std::int32_t>(size.height));
    widths.push_back(static_cast<std::int32_t>(size.width));
  }
  file.write(group + "/file", paths);
  file.write(group + "/height", heights);
  file.write(group + "/width", widths);
}

}  // namespace

ResultFiles::ResultFiles(std::filesystem::path folder, const PredictionJob& subject)
    : folder_(std::move(folder)),
      subject_(&subject),
      json_(folder_ / kPredictionsJson),
      columns_(folder_) {
  json_.append(opening(subject));
  begin_table(images_);
  if (!subject.videos.empty()) begin_table(frames_);
}

void ResultFiles::begin_table(Table& table) {
  if (!has_items(*subject_)) return;
  if (subject_->output_kind == OutputKind::polygons) {
    append_number<Index>(table.found + "/point_offsets", 0);
  }
  // Which makes the datasets, and the first offset.
  add_items(table, {});
}

void ResultFiles::add_image(const ImageFile& image, const Prediction& prediction) {
  json_.append((images_.rows == 0 ? "\n" : ",\n") + file_as_json(images_.rows, image, *subject_) +
               found_as_json(prediction, *subject_));
  add_row(images_, prediction);
}

void ResultFiles::begin_video(const ImageFile& video) {
  json_.append((video_offsets_.empty() ? "\n],\n\"videos\":[\n" : "\n]},\n") +
               file_as_json(std::ssize(video_offsets_), video, *subject_) + R"(,"frames":[)");
  video_offsets_.push_back(frames_.rows);
}

void ResultFiles::add_frame(double seconds, const Prediction& prediction) {
  const Index frame = frames_.rows - video_offsets_.back();
  json_.append(fmt::format(R"({}{{"frame":{},"time":{}{})", frame == 0 ? "\n" : ",\n", frame,
                           seconds, found_as_json(prediction, *subject_)));
  append_number("frames/time", seconds);
  add_row(frames_, prediction);
}

void ResultFiles::add_row(Table& table, const Prediction& prediction) {
  const OutputKind kind = subject_->output_kind;
  const std::vector<float>& values = prediction.values;
  const Shape row{std::ssize(values)};
  if (kind == OutputKind::features) columns_.append<float>(table.group + "/features", values, row);
  if (has_logits(kind)) {
    columns_.append<float>(table.group + "/logits", values, row);
    columns_.append<float>(table.group + "/probabilities", tasks::probabilities(values, kind), row);
  }
  if (has_items(*subject_)) add_items(table, prediction.items);
  ++table.rows;
}

void ResultFiles::add_items(Table& table, std::span<const PredictedItem> items) {
  std::vector<Index> point_offsets;
  std::vector<std::int32_t> labels;
  std::vector<float> scores;
  std::vector<float> boxes;
  std::vector<float> points;
  for (const auto& [label, score, box, polygon] : items) {
    labels.push_back(label);
    scores.push_back(score);
    boxes.insert(boxes.end(), box.begin(), box.end());
    for (const auto& [x, y] : polygon) {
      points.insert(points.end(), {static_cast<float>(x), static_cast<float>(y)});
    }
    point_offsets.push_back(table.points += std::ssize(polygon));
  }
  const std::string& found = table.found;
  append_number(found + "/offsets", table.items += std::ssize(items));
  columns_.append<float>(found + "/score", scores);
  if (subject_->output_kind == OutputKind::polygons) {
    columns_.append<Index>(found + "/point_offsets", point_offsets);
    columns_.append<float>(found + "/points", points, {2});
  } else {
    columns_.append<std::int32_t>(found + "/label", labels);
  }
  if (subject_->output_kind == OutputKind::boxes)
    columns_.append<float>(found + "/box", boxes, {4});
}

void ResultFiles::add_gallery(std::span<const float> features) {
  columns_.append("gallery/features", features,
                  {std::ssize(features) / std::ssize(subject_->gallery)});
}

void ResultFiles::finish() {
  const PredictionJob& subject = *subject_;
  io::Hdf5Writer file;
  file.set_attribute("/", "content", std::string(kPredictions));
  file.set_attribute("/", "format_version", kVersion);
  file.set_attribute("/", "task", subject.task);
  file.set_attribute("/", "fingerprint", subject.fingerprint);
  file.set_attribute("/", "job", subject.job);
  if (names_classes(subject)) {
    file.write("class_names", subject.classes.names);
    if (!subject.classes.ids.empty()) file.write("class_ids", subject.classes.ids);
  }
  file.write("skipped", subject.skipped);
  write_list(file, "images", subject.images);
  if (!subject.gallery.empty()) write_list(file, "gallery", subject.gallery);
  // The attributes make the groups.
  if (has_items(subject)) file.set_attribute(images_.found, "count", images_.items);
  if (!subject.videos.empty()) {
    write_list(file, "videos", subject.videos);
    video_offsets_.push_back(frames_.rows);
    file.write("videos/offsets", video_offsets_);
    file.set_attribute(frames_.group, "count", frames_.rows);
    if (has_items(subject)) file.set_attribute(frames_.found, "count", frames_.items);
    json_.append("\n]}");
  }
  columns_.save(file, folder_ / kPredictionsHdf5);

  json_.append(fmt::format("\n],\n\"skipped\":{}}}\n", json_list(subject.skipped, json_text)));
  json_.commit();
}

}  // namespace lockstep::run
