#include <algorithm>

#include "lockstep/tasks/examples.hpp"

#include "run/predict/annotate.hpp"
#include "run/predict/predicting.hpp"
#include "run/predict/rounds.hpp"

namespace lockstep::run {
namespace {

/// A part of a pass's files. One whose pixels are damaged gets a fault, and is black to the model.
class WatchedImages final : public tasks::Images {
 public:
  WatchedImages(std::span<ImageFile> files, Range part, const FilePass& pass)
      : files_(files.subspan(part.begin, part.size())), first_(part.begin), pass_(&pass) {}

  Index size() const override { return std::ssize(files_); }
  data::ImageSize size_of(Index index) const override { return files_[index].size; }

  io::Image image(Index index, Index reduction) const override {
    try {
      io::Image image = FileImages(files_).image(index, reduction);
      pass_->on_decoded(first_ + index, image);
      return image;
    } catch (const BadInput& fault) {
      files_[index].fault = fault.what();
      const auto [height, width] = size_of(index);
      return {height, width, std::vector<std::uint8_t>(height * width * io::kChannels)};
    }
  }

 private:
  std::span<ImageFile> files_;
  Index first_;
  const FilePass* pass_;
};

/// Enough that their tiles fill the model's chunks, and few enough to hold decoded.
Index images_tiled_together(std::span<const ImageFile> files, const tasks::Tiling& tiling) {
  constexpr Index kViews = 64;
  Index most_views = 1;
  for (const ImageFile& file : files) {
    most_views = std::max(most_views, std::ssize(views_of(file.size, tiling)));
  }
  return ceil_div(kViews, most_views);
}

/// How many images can wait, at the size of their pictures, for the model's verdict.
Index most_waiting(std::span<const ImageFile> files, Index most_side) {
  constexpr Index kMostBytes = Index{128} << 20U;
  Index most = FilePass().most;
  for (const ImageFile& file : files) {
    const auto [height, width] = at_most(file.size, most_side);
    most = std::min(most, ceil_div(kMostBytes, height * width * io::kChannels));
  }
  return most;
}

}  // namespace

void Predicting::skip_unreadable(std::vector<ImageFile>& files, bool has_other_input) const {
  std::ranges::move(remove_unreadable(*job, files, has_other_input),
                    std::back_inserter(subject->skipped));
}

void run_pass(const Predicting& predicting, std::vector<ImageFile>& files, const FilePass& pass) {
  const auto work = [&](Range part) {
    const auto predictions =
        predicting.model->predict(WatchedImages(files, part, pass), predicting.selection);
    for_each_on_threads(part, predicting.threads(), [&](Index row) {
      if (pass.on_predicted && files[row].fault.empty()) {
        pass.on_predicted(row, predictions[row - part.begin]);
      }
    });
    std::string message;
    for (Index row = part.begin; row < part.end; ++row) {
      put(message += files[row].fault + '\0', predictions[row - part.begin]);
    }
    return message;
  };
  const auto take = [&](Range part, std::string_view message) {
    for (Index row = part.begin; row < part.end; ++row) {
      ImageFile& file = files[row];
      file.fault = message.substr(0, message.find('\0'));
      message.remove_prefix(file.fault.size() + 1);
      const tasks::Prediction prediction = tasks::take_prediction(message);
      refuse_unreadable(*predicting.job, {&file, 1});
      if (file.fault.empty()) pass.take(row, prediction);
    }
  };
  Rounds rounds{pass.activity, std::ssize(files), predicting.model->chunk(), work, take, pass.most};
  if (const auto& tiling = predicting.selection.tiling) {
    rounds.most = rounds.chunk = images_tiled_together(files, *tiling);
  }
  run_rounds(*predicting.job, rounds);
}

void predict_images(const Predicting& predicting) {
  const PredictionJob& subject = *predicting.subject;
  std::vector<ImageFile>& files = predicting.subject->images;
  const Index most_side = most_drawn_side(predicting);
  const auto draft_of = [&](Index row, const ImageFile& file) {
    return predicting.drafts / OutFolder::picture_name(row, file);
  };
  std::vector<io::Image> waiting(subject.pictures ? files.size() : 0);
  const auto keep = [&](Index row, const io::Image& image) {
    if (subject.pictures) waiting[row] = shrunk(image, at_most(files[row].size, most_side));
  };
  const auto draw = [&](Index row, const tasks::Prediction& prediction) {
    if (!subject.pictures) return;
    OutFolder::write_picture(
        draft_of(row, files[row]),
        annotate(predicting, std::move(waiting[row]), files[row].size, prediction.items));
  };
  Index written = 0;
  const auto write = [&](Index row, const tasks::Prediction& prediction) {
    if (predicting.results == nullptr) return;
    predicting.results->add_image(files[row], prediction);
    // Whoever drew it could not know how many of the images before it would be skipped.
    if (subject.pictures && written != row) {
      std::filesystem::rename(draft_of(row, files[row]), draft_of(written, files[row]));
    }
    ++written;
  };
  const Index most = subject.pictures ? most_waiting(files, most_side) : FilePass().most;
  run_pass(predicting, files, {"predicting", most, keep, draw, write});
  predicting.skip_unreadable(files, !subject.videos.empty());
}

}  // namespace lockstep::run
