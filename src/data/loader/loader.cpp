#include "lockstep/data/loader/loader.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "lockstep/base/error.hpp"

namespace lockstep::data {

/// A ring of batches. Workers claim samples in order, so all of them serve the step needed soonest.
/// Steps and rows count from the start of their ranges.
class Loader::Pipeline {
 public:
  Pipeline(const Feed& feed, Range positions, Range steps, int threads)
      : feed_(&feed), fields_(feed.fields()), positions_(positions), steps_(steps) {
    const Index workers = std::max(threads, 1);
    run_ = std::clamp<Index>(rows() / (4 * workers), 1, kLongestRun);
    // One batch is the consumer's.
    ring_.resize(std::clamp<Index>(steps.size(), 1, 1 + batches_ahead(workers)));
    for (Index step = 0; step < std::ssize(ring_); ++step) prepare(step);
    for (Index i = 0; i < workers; ++i) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  ~Pipeline() {
    for (std::jthread& worker : workers_) worker.request_stop();  // All at once, then the joins.
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  const NamedTensors& next() {
    if (delivered_ >= steps_.size()) throw Failure("the loader has no step {}", steps_.end);
    std::unique_lock lock(mutex_);
    if (delivered_ > 0) {
      prepare(delivered_ - 1 + std::ssize(ring_));
      released_ = delivered_;
      room_.notify_one();
    }
    const Batch& batch = batch_of(delivered_++);
    if (batch.finished_rows < rows()) {
      const auto start = std::chrono::steady_clock::now();
      finished_.wait(lock, [&] { return batch.finished_rows == rows(); });
      waited_ += std::chrono::steady_clock::now() - start;
    }
    if (batch.error) std::rethrow_exception(batch.error);
    return batch.tensors;
  }

  bool ready() {
    const std::scoped_lock lock(mutex_);
    if (delivered_ >= steps_.size()) return false;
    const Batch& batch = batch_of(delivered_);
    return batch.finished_rows == rows() && !batch.error;
  }

  double seconds_waiting() const { return waited_.count(); }

 private:
  struct Batch {
    NamedTensors tensors;
    Index finished_rows = 0;
    std::exception_ptr error;
    Index error_row = 0;
  };

  /// Enough reads in flight to hide a file server's latency, and few enough to stay cached.
  static constexpr Index kSamplesReadAhead = 128;
  static constexpr Index kSamplesForThread = 6;
  static constexpr Index kBytesAhead = Index{256} << 20U;
  static constexpr Index kLongestRun = 8;

  Index rows() const { return positions_.size(); }
  Batch& batch_of(Index step) { return ring_[step % std::ssize(ring_)]; }

  /// With a sample for every thread. Unless they are large, with several, so that the other threads
  /// go on while one has a slow file.
  Index batches_ahead(Index workers) const {
    Index bytes = 1;
    for (const Field& field : fields_) {
      bytes += element_count(field.shape) * static_cast<Index>(size_of(field.dtype));
    }
    const Index samples =
        std::max(workers, std::min(kSamplesForThread * workers, kBytesAhead / bytes));
    return std::max<Index>(2, ceil_div(samples, std::max<Index>(rows(), 1)));
  }

  /// Gives a batch that no worker has the shapes of `step`.
  void prepare(Index step) {
    if (step >= steps_.size()) return;
    Batch& batch = batch_of(step);
    batch.finished_rows = 0;
    batch.error = nullptr;
    for (Field& field : feed_->fields_at(steps_.begin + step)) {
      field.shape.insert(field.shape.begin(), rows());
      Tensor& tensor = batch.tensors[field.name];
      tensor.dtype = field.dtype;
      tensor.bytes.resize(element_count(field.shape) * size_of(field.dtype));
      tensor.shape = std::move(field.shape);
    }
  }

  /// Each worker that finds more work than its own wakes one other, so a cheap batch wakes few.
  void work(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] {
      const std::scoped_lock lock(mutex_);
      room_.notify_all();
    });
    const auto has_work = [&] {
      return claimed_ < std::min(steps_.size(), released_ + std::ssize(ring_)) * rows();
    };
    std::vector<std::span<std::byte>> out;
    std::unique_lock lock(mutex_);
    while (true) {
      room_.wait(lock, [&] { return stop.stop_requested() || has_work(); });
      if (stop.stop_requested()) return;
      const Index step = claimed_ / rows();
      const Range own{claimed_ % rows(), std::min(claimed_ % rows() + run_, rows())};
      claimed_ += own.size();
      const bool is_more = has_work();
      lock.unlock();
      if (is_more) room_.notify_one();
      for (Index row = own.begin; row < own.end && !stop.stop_requested(); ++row) {
        fill(step, row, out);
      }
      lock.lock();
      batch_of(step).finished_rows += own.size();
      if (batch_of(step).finished_rows == rows()) finished_.notify_one();
    }
  }

  void fill(Index step, Index row, std::vector<std::span<std::byte>>& out) {
    Batch& batch = batch_of(step);
    try {
      if (const Index later = step * rows() + row + kSamplesReadAhead;
          later / rows() < steps_.size()) {
        feed_->read_ahead(steps_.begin + later / rows(), positions_.begin + later % rows());
      }
      out.clear();
      for (const Field& field : fields_) {
        const std::span<std::byte> bytes = batch.tensors.at(field.name).bytes;
        const std::size_t size = bytes.size() / rows();
        out.push_back(bytes.subspan(row * size, size));
      }
      feed_->fill(steps_.begin + step, positions_.begin + row, out);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (batch.error && batch.error_row < row) return;
      batch.error = std::current_exception();
      batch.error_row = row;
    }
  }

  const Feed* feed_;
  std::vector<Field> fields_;
  Range positions_;
  Range steps_;
  /// The rows that a worker claims at once.
  Index run_ = 1;
  std::vector<Batch> ring_;

  Index delivered_ = 0;
  std::chrono::duration<double> waited_{0};

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable finished_;
  Index claimed_ = 0;   // samples
  Index released_ = 0;  // steps

  std::vector<std::jthread> workers_;  // Last, so that they end first.
};

Loader::Loader(const Feed& feed, Range positions, Range steps, int threads)
    : pipeline_(std::make_unique<Pipeline>(feed, positions, steps, threads)) {}

Loader::~Loader() = default;

const NamedTensors& Loader::next() {
  return pipeline_->next();
}

bool Loader::ready() const {
  return pipeline_->ready();
}

double Loader::seconds_waiting() const {
  return pipeline_->seconds_waiting();
}

}  // namespace lockstep::data
