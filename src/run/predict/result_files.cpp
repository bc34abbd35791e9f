#include "run/predict/result_files.hpp"

#include <array>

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

std::string to_json(Index row, const Prediction& prediction, const PredictionJob& subject) {
  const ImageFile& image = subject.images[row];
  std::string line = fmt::format(R"({{"file":{},"width":{},"height":{})", json_text(image.path),
                                 image.size.width, image.size.height);
  if (subject.pictures) line += R"(,"picture":)" + json_text(OutFolder::picture_name(row, image));
  if (has_items(subject)) {
    line += R"(,"found":)" + json_list(prediction.items, [&](const PredictedItem& item) {
              return to_json(item, subject);
            });
  }
  return line + '}';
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
  return text +
         fmt::format("\n\"skipped\":{},\n\"images\":[", json_list(subject.skipped, json_text));
}

void write_list(io::Hdf5Writer& file, const std::string& group, std::span<const ImageFile> images) {
  std::vector<std::string> paths;
  std::vector<std::int32_t> heights;
  std::vector<std::int32_t> widths;
  for (const auto& [path, size, hash, bits] : images) {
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
  const std::array<Index, 1> zero{};
  if (has_items(subject)) columns_.append<Index>("found/offsets", zero);
  if (subject.output_kind == OutputKind::polygons)
    columns_.append<Index>("found/point_offsets", zero);
}

void ResultFiles::add(std::span<const Prediction> predictions) {
  std::string lines;
  for (const Prediction& prediction : predictions) {
    lines += rows_ == 0 ? "\n" : ",\n";
    lines += to_json(rows_++, prediction, *subject_);
  }
  json_.append(lines);
  add_values(predictions);
  if (has_items(*subject_)) add_items(predictions);
}

void ResultFiles::add_values(std::span<const Prediction> predictions) {
  for (const Prediction& prediction : predictions) {
    const std::vector<float>& values = prediction.values;
    const Shape row{std::ssize(values)};
    if (subject_->output_kind == OutputKind::features)
      columns_.append<float>("images/features", values, row);
    if (!has_logits(subject_->output_kind)) continue;
    columns_.append<float>("images/logits", values, row);
    columns_.append<float>("images/probabilities",
                           tasks::probabilities(values, subject_->output_kind), row);
  }
}

void ResultFiles::add_items(std::span<const Prediction> predictions) {
  std::vector<Index> offsets;
  std::vector<Index> point_offsets;
  std::vector<std::int32_t> labels;
  std::vector<float> scores;
  std::vector<float> boxes;
  std::vector<float> points;
  for (const Prediction& prediction : predictions) {
    for (const auto& [label, score, box, polygon] : prediction.items) {
      labels.push_back(label);
      scores.push_back(score);
      boxes.insert(boxes.end(), box.begin(), box.end());
      for (const auto& [x, y] : polygon) {
        points.insert(points.end(), {static_cast<float>(x), static_cast<float>(y)});
      }
      point_offsets.push_back(points_ += std::ssize(polygon));
    }
    offsets.push_back(items_ += std::ssize(prediction.items));
  }
  columns_.append<Index>("found/offsets", offsets);
  columns_.append<float>("found/score", scores);
  if (subject_->output_kind == OutputKind::polygons) {
    columns_.append<Index>("found/point_offsets", point_offsets);
    columns_.append<float>("found/points", points, {2});
  } else {
    columns_.append<std::int32_t>("found/label", labels);
  }
  if (subject_->output_kind == OutputKind::boxes) columns_.append<float>("found/box", boxes, {4});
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
  // Which makes the group.
  if (has_items(subject)) file.set_attribute("found", "count", items_);
  columns_.save(file, folder_ / kPredictionsHdf5);

  json_.append("\n]}\n");
  json_.commit();
}

}  // namespace lockstep::run
