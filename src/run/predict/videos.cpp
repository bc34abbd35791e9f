// Every rank decodes a video for itself, which costs less than sending the frames, and keeps those
// that it predicts on. Rank 0 keeps them all for a round if it draws on them.

#include <algorithm>
#include <optional>
#include <utility>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/io/video.hpp"
#include "lockstep/tasks/examples.hpp"

#include "run/predict/annotate.hpp"
#include "run/predict/predicting.hpp"
#include "run/predict/rounds.hpp"

namespace lockstep::run {
namespace {

using Frames = std::vector<io::VideoFrame>;

class FrameImages final : public tasks::Images {
 public:
  FrameImages(const Frames& frames, data::ImageSize size) : frames_(&frames), size_(size) {}

  Index size() const override { return std::ssize(*frames_); }
  io::Image image(Index index, Index /*reduction*/) const override {
    return (*frames_)[index].image();
  }
  data::ImageSize size_of(Index /*index*/) const override { return size_; }

 private:
  const Frames* frames_;
  data::ImageSize size_;
};

/// One video's way to its results.
class VideoPass {
 public:
  VideoPass(const Predicting& predicting, Index row)
      : predicting_(&predicting),
        row_(row),
        file_(&predicting.subject->videos[row]),
        draft_(predicting.drafts / OutFolder::picture_name(row, *file_)),
        reader_(file_->path) {}

  void run() {
    const Job& job = *predicting_->job;
    if (predicting_->results != nullptr) {
      predicting_->results->begin_video(*file_);
      if (predicting_->subject->pictures) open_writer();
    }
    const Index share = frames_for_a_rank();
    const Index ranks = working_ranks(share);
    for (Index done = 0; !has_ended_; done += ranks * share) {
      // The file is read ahead of its frames, and the log takes 1 for the end.
      const Index videos = std::ssize(predicting_->subject->videos);
      job.log->progress((real(row_) + std::min(reader_.progress(), 0.99)) / real(videos),
                        fmt::format("predicting video {}/{}, frame {}", row_ + 1, videos, done));
      run_round(ranks, share);
    }
    if (!writer_) return;
    writer_->finish();
    OutFolder::mark_video(draft_);
  }

 private:
  Index frame_bytes() const { return file_->size.height * file_->size.width * io::kChannels; }

  /// The frames that run together. That fixes their bits, so it must not depend on the ranks.
  Index frames_for_a_rank() const {
    constexpr Index kMostBytes = Index{400} << 20U;
    constexpr Index kLeastWorthAPass = 16;
    const Index chunk = predicting_->model->chunk();
    return std::clamp<Index>(kMostBytes / frame_bytes(), 1, std::max(chunk, kLeastWorthAPass));
  }

  /// No more than rank 0 can hold the frames of.
  Index working_ranks(Index share) const {
    constexpr Index kMostBytes = Index{2} << 30U;
    const Index ranks = predicting_->job->world->size();
    if (!predicting_->subject->pictures) return ranks;
    return std::clamp<Index>(kMostBytes / (share * frame_bytes()), 1, ranks);
  }

  void open_writer() {
    // A picture of classes grows with their number, so the video is as large as the fullest.
    const Index classes = std::ssize(predicting_->subject->classes.names);
    const io::Image fullest = annotate(
        *predicting_, {1, 1, {0, 0, 0}}, file_->size,
        std::vector<tasks::PredictedItem>(has_logits(predicting_->subject->output_kind)
                                              ? std::min(predicting_->selection.top, classes)
                                              : 0));
    io::VideoFormat format = reader_.format();
    format.height = fullest.height;
    format.width = fullest.width;
    std::filesystem::create_directory(draft_.parent_path());
    writer_.emplace(draft_, format);
  }

  std::optional<io::VideoFrame> next_frame() {
    const Job& job = *predicting_->job;
    while (!has_ended_) {
      try {
        std::optional<io::VideoFrame> frame = reader_.next();
        has_ended_ = !frame;
        return frame;
      } catch (const BadInput& fault) {
        if (!job.skip_bad) {
          throw BadInput("{}. To go on with the frames that can be read, add --skip-bad.",
                         fault.what());
        }
        if (std::exchange(is_damaged_, true)) continue;
        job.log->warn("skipped frames of {}", fault.what());
        predicting_->subject->skipped.emplace_back(fault.what());
      }
    }
    return std::nullopt;
  }

  void run_round(Index ranks, Index share) {
    comm::World& world = *predicting_->job->world;
    std::vector<std::vector<double>> times(ranks);
    std::vector<Frames> held(world.size());
    for (Index i = 0; i < ranks * share; ++i) {
      std::optional<io::VideoFrame> frame = next_frame();
      if (!frame) break;
      const Index rank = i / share;
      times[rank].push_back(frame->seconds());
      if (rank == world.rank() || writer_) held[rank].push_back(std::move(*frame));
    }
    std::string own;
    if (const FrameImages images(held[world.rank()], file_->size); images.size() > 0) {
      for (const auto& prediction : predicting_->model->predict(images, predicting_->selection)) {
        put(own, prediction);
      }
    }
    const std::vector<std::string> messages = world.all_gather(own);
    for (Index rank = 0; predicting_->results != nullptr && rank < ranks; ++rank) {
      std::vector<tasks::Prediction> predictions;
      std::string_view message = messages[rank];
      for (const double seconds : times[rank]) {
        if (message.empty()) throw Failure("the ranks read different frames in {}", file_->path);
        predictions.push_back(tasks::take_prediction(message));
        predicting_->results->add_frame(seconds, predictions.back());
      }
      if (writer_) draw(held[rank], predictions);
    }
  }

  void draw(const Frames& frames, const std::vector<tasks::Prediction>& predictions) {
    const int threads = predicting_->threads();
    for (Index first = 0; first < std::ssize(frames); first += threads) {
      const Range part{first, std::min(first + threads, std::ssize(frames))};
      std::vector<io::Image> pictures(part.size());
      for_each_on_threads(part, threads, [&](Index i) {
        pictures[i - first] =
            annotate(*predicting_, frames[i].image(), file_->size, predictions[i].items);
      });
      for (Index i = first; i < part.end; ++i)
        writer_->add(pictures[i - first], frames[i].seconds());
    }
  }

  const Predicting* predicting_;
  Index row_;
  const ImageFile* file_;
  std::filesystem::path draft_;
  io::VideoReader reader_;
  /// On rank 0, if there are pictures.
  std::optional<io::VideoWriter> writer_;
  bool has_ended_ = false;
  bool is_damaged_ = false;
};

}  // namespace

void predict_videos(const Predicting& predicting) {
  const ActivityScope activity("predicting on a video");
  for (Index row = 0; row < std::ssize(predicting.subject->videos); ++row) {
    VideoPass(predicting, row).run();
  }
}

}  // namespace lockstep::run
