#include <algorithm>
#include <map>
#include <mutex>

#include "lockstep/tasks/examples.hpp"

#include "run/predict/annotate.hpp"
#include "run/predict/gallery_cache.hpp"
#include "run/predict/predicting.hpp"
#include "run/predict/rounds.hpp"

namespace lockstep::run {
namespace {

/// Small copies of the images that this rank has decoded, as far as they fit. Thread-safe.
class Thumbnails {
 public:
  io::Image add(const ImageFile& file, const io::Image& image) {
    constexpr Index kSide = 256;
    constexpr std::size_t kMostBytes = std::size_t{512} << 20U;
    io::Image small = shrunk(image, at_most(file.size, kSide));
    const std::scoped_lock lock(mutex_);
    if (bytes_ < kMostBytes && by_hash_.emplace(file.hash, small).second) {
      bytes_ += small.pixels.size();
    }
    return small;
  }

  io::Image of(const ImageFile& file) {
    {
      const std::scoped_lock lock(mutex_);
      if (const auto kept = by_hash_.find(file.hash); kept != by_hash_.end()) return kept->second;
    }
    return add(file, FileImages({&file, 1}).image(0, 1));
  }

 private:
  std::mutex mutex_;
  std::map<std::string, io::Image> by_hash_;
  std::size_t bytes_ = 0;
};

class Matching {
 public:
  explicit Matching(const Predicting& predicting)
      : predicting_(&predicting), job_(predicting.job), subject_(predicting.subject) {}

  void run(const std::filesystem::path& cache) {
    std::vector<float> queries;
    embed("predicting", subject_->images,
          [&](Index, const tasks::Prediction& prediction) { extend(queries, prediction.values); });
    predicting_->skip_unreadable(subject_->images);
    const Index count = std::ssize(subject_->images);
    const Index width = std::ssize(queries) / count;
    // One more, since a query that is in the gallery is no match for itself.
    auto matches = predicting_->model->match(with_gallery(queries, width, cache), count,
                                             predicting_->selection.top + 1);
    for (Index row = 0; row < count; ++row) {
      const ImageFile& query = subject_->images[row];
      std::erase_if(matches[row], [&](const tasks::PredictedItem& match) {
        const ImageFile& other = subject_->gallery[match.label];
        return query.hash == other.hash && std::filesystem::equivalent(query.path, other.path);
      });
      predicting_->selection.apply(matches[row]);
      if (predicting_->results == nullptr) continue;
      const auto first = queries.begin() + row * width;
      predicting_->results->add_image(query, {{first, first + width}, matches[row]});
    }
    if (!subject_->pictures) return;
    const auto draw_all = [&](Range part) {
      for_each_on_threads(part, predicting_->threads(),
                          [&](Index row) { draw(row, matches[row]); });
      return "";
    };
    run_rounds(*job_, {"drawing", count, 1, draw_all, [](Range, std::string_view) {}});
  }

 private:
  static void extend(std::vector<float>& values, std::span<const float> more) {
    values.insert(values.end(), more.begin(), more.end());
  }

  void embed(const std::string& activity, std::vector<ImageFile>& files,
             const std::function<void(Index, const tasks::Prediction&)>& take) {
    const auto keep = [&](Index row, const io::Image& image) {
      if (subject_->pictures) thumbnails_.add(files[row], image);
    };
    run_pass(*predicting_, files, {.activity = activity, .on_decoded = keep, .take = take});
  }

  /// On every rank, those of `keys` that rank 0 finds in the cache.
  KeptFeatures reuse(const std::filesystem::path& cache, const std::vector<std::string>& keys) {
    KeptFeatures kept;
    do_on_root(*job_->world, [&] { kept = read_kept_features(cache); });
    const bool had_any = !kept.empty();
    KeptFeatures reused;
    for (const std::string& key : keys) {
      std::string own;
      tasks::put(own, {std::move(kept[key])});
      const std::string shared = job_->world->broadcast(std::move(own));
      std::string_view message = shared;
      std::vector<float> values = tasks::take_prediction(message).values;
      if (!values.empty()) reused[key] = std::move(values);
    }
    if (had_any && reused.empty()) {
      job_->log->info("The gallery is embedded anew: its images, the model or a setting changed.");
    }
    return reused;
  }

  /// Embeds the chunks of the gallery that `features` lacks, and notes the faults of their images.
  void complete(KeptFeatures& features, const std::vector<std::string>& keys, Index width) {
    const Index chunk = predicting_->model->chunk();
    std::vector<ImageFile>& gallery = subject_->gallery;
    std::vector<Index> rows;
    std::vector<ImageFile> files;
    for (Index row = 0; row < std::ssize(gallery); ++row) {
      if (features.contains(keys[row / chunk])) continue;
      rows.push_back(row);
      files.push_back(gallery[row]);
    }
    if (files.size() < gallery.size()) {
      job_->log->info("Reused the features of {} of the gallery's {}.",
                      gallery.size() - files.size(), counted(std::ssize(gallery), "image"));
    }
    embed("embedding", files, [&](Index i, const tasks::Prediction& prediction) {
      std::vector<float>& values = features[keys[rows[i] / chunk]];
      const Index start = rows[i] % chunk * width;
      values.resize(std::max(std::ssize(values), start + width));
      std::ranges::copy(prediction.values, values.begin() + start);
    });
    for (std::size_t i = 0; i < files.size(); ++i) gallery[rows[i]].fault = files[i].fault;
  }

  /// fp32 [queries + gallery, width].
  Tensor with_gallery(std::vector<float> all, Index width, const std::filesystem::path& cache) {
    const Index chunk = predicting_->model->chunk();
    std::vector<ImageFile>& gallery = subject_->gallery;
    const std::vector<std::string> keys = chunk_keys(*predicting_->model, gallery);
    KeptFeatures features = reuse(cache, keys);
    const std::size_t reused = features.size();
    complete(features, keys, width);

    const std::size_t of_queries = all.size();
    std::vector<std::string> flawed;
    for (Index row = 0; row < std::ssize(gallery); ++row) {
      const std::string& key = keys[row / chunk];
      if (gallery[row].fault.empty()) {
        extend(all, std::span(features.at(key)).subspan(row % chunk * width, width));
      } else {
        flawed.push_back(key);
      }
    }
    // A later job must come upon the fault again.
    for (const std::string& key : flawed) features.erase(key);
    do_on_root(*job_->world, [&] {
      if (features.size() > reused) keep_features(cache, features, *job_->log);
    });
    features.clear();
    predicting_->skip_unreadable(gallery);
    if (predicting_->results != nullptr) {
      predicting_->results->add_gallery(std::span(all).subspan(of_queries));
    }
    Tensor table = Tensor::zeros(DType::f32, {std::ssize(all) / width, width});
    std::ranges::copy(all, table.as<float>().begin());
    return table;
  }

  void draw(Index row, const std::vector<tasks::PredictedItem>& matches) {
    namespace pictures = tasks::pictures;
    constexpr Index kMostShown = 20;
    const ImageFile& query = subject_->images[row];
    std::vector<pictures::Tile> tiles{{thumbnails_.of(query), "query", pictures::kBlue}};
    for (Index i = 0; i < std::min(kMostShown, std::ssize(matches)); ++i) {
      tiles.push_back({thumbnails_.of(subject_->gallery[matches[i].label]),
                       fmt::format("{}: {:#.3g}", i + 1, matches[i].score), pictures::kSlate});
    }
    OutFolder::write_picture(predicting_->drafts / OutFolder::picture_name(row, query),
                             side_by_side(tiles));
  }

  const Predicting* predicting_;
  const Job* job_;
  PredictionJob* subject_;
  Thumbnails thumbnails_;
};

}  // namespace

void match_images(const Predicting& predicting, const std::filesystem::path& cache) {
  Matching(predicting).run(cache);
}

}  // namespace lockstep::run
