#include "lockstep/report/reporter.hpp"

#include <algorithm>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/io/image_encoding.hpp"
#include "lockstep/report/page.hpp"
#include "lockstep/tasks/illustrator.hpp"

namespace lockstep::report {
namespace {

constexpr Index kSamples = 8;

Picture as_jpeg(const tasks::Picture& picture) {
  return {io::encode_jpeg(picture.image), picture.caption};
}

/// So that a long history takes no more of a core than a short one.
std::chrono::duration<double> rest_after(double seconds) {
  return std::chrono::duration<double>(std::clamp(50 * seconds, 5.0, 60.0));
}

}  // namespace

Reporter::Reporter(std::filesystem::path folder, Index step, const tasks::Task* task,
                   const data::Feed* feed, std::function<bool()> allowed)
    : folder_(std::move(folder)),
      allowed_(std::move(allowed)),
      subject_{.name = short_name(folder_)},
      events_(folder_),
      task_(task),
      feed_(feed),
      last_dated_step_(step),
      inherits_(step > 0),
      thread_([this] { work(); }) {}

Reporter::~Reporter() {
  stop();
}

void Reporter::stepped() {
  const std::scoped_lock lock(mutex_);
  news_.step_times.push_back(store::unix_time());
}

void Reporter::evaluated(Index step, const tasks::Details& details) {
  const std::scoped_lock lock(mutex_);
  news_.evaluation.emplace(
      step, tasks::Details{
                .examples = details.examples, .errors = details.errors, .worst = details.worst});
}

void Reporter::saved(const NamedTensors& state) {
  std::vector<float> scales = batch_norm_scales(state);
  const std::scoped_lock lock(mutex_);
  news_.scales = std::move(scales);
}

void Reporter::offer(store::History history, store::JobRecord job) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return;
  news_.figures.emplace(std::move(history), std::move(job));
  wake_.notify_one();
}

void Reporter::finish(store::History history, store::JobRecord job) {
  stop();
  {
    const std::scoped_lock lock(mutex_);
    news_.figures.emplace(std::move(history), std::move(job));
  }
  refresh();
}

std::string Reporter::take_complaint() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(complaint_, {});
}

void Reporter::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || news_.figures.has_value(); });
    if (stopping_) return;
    lock.unlock();
    const Stopwatch watch;
    refresh();
    lock.lock();
    wake_.wait_for(lock, rest_after(watch.seconds()), [&] { return stopping_; });
  }
}

void Reporter::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Reporter::refresh() {
  if (std::exchange(inherits_, false)) {
    attempt([&] { read_extras(folder_, subject_); });
    // This job replaces those files.
    subject_.faults.clear();
  }
  std::unique_lock lock(mutex_);
  News news = std::exchange(news_, {});
  lock.unlock();
  attempt([&] { take_figures(news); });
  attempt([&] { events_.update(subject_.history); });
  attempt([&] { draw_pictures(news); });
  attempt([&] {
    if (!pictures_saved_)
      subject_.pictures.save(folder_ / kPicturesFile, folder_ / store::kResultsFile);
    pictures_saved_ = true;
  });
  attempt([&] {
    io::write_file(folder_ / kReportFile, page({&subject_, 1}), folder_ / store::kResultsFile);
  });
}

void Reporter::take_figures(News& news) {
  std::tie(subject_.history, subject_.job) = std::move(news.figures.value());
  subject_.status = name_of(subject_.job.status);
  subject_.time = store::unix_time();
  if (news.scales) subject_.scales = std::move(*news.scales);
  events_.date(last_dated_step_ + 1, news.step_times);
  last_dated_step_ += std::ssize(news.step_times);
}

void Reporter::draw_pictures(const News& news) {
  const data::Feed* feed = std::exchange(feed_, nullptr);
  if (task_ == nullptr || (feed == nullptr && !news.evaluation)) return;
  const auto illustrator = task_->illustrator();
  if (!illustrator) return;
  Pictures& pictures = subject_.pictures;
  if (news.evaluation) {
    const std::vector<tasks::Picture> examples = illustrator->examples(news.evaluation->second);
    pictures.predictions.clear();
    std::ranges::transform(examples, std::back_inserter(pictures.predictions), as_jpeg);
    pictures.worst = worst_pictures(*task_, news.evaluation->second);
    pictures.step = news.evaluation->first;
    pictures_saved_ = false;
  }
  if (feed == nullptr) return;
  pictures.samples.clear();
  // One from each of several steps, since a batch may hold few identities.
  for (Index step = 0; step < kSamples; ++step) {
    pictures.samples.push_back(as_jpeg(illustrator->training_sample(*feed, step, 0)));
  }
  pictures_saved_ = false;
}

void Reporter::attempt(const std::function<void()>& task) {
  try {
    if (allowed_()) task();
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(complained_, true)) complaint_ = error.what();
  }
}

}  // namespace lockstep::report
