#include "support/thread_ranks.hpp"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#ifdef LOCKSTEP_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#include "lockstep/base/error.hpp"

#include "support/scoped_variable.hpp"

namespace lockstep::testing {
namespace {

/// To or from the queue's device, in its turn. The host waits for it.
void copy_in_turn([[maybe_unused]] const device::Queue& queue, void* target, const void* source,
                  std::size_t bytes) {
#ifdef LOCKSTEP_WITH_CUDA
  if (queue.kind == device::Queue::Kind::cuda) {
    auto* stream = static_cast<cudaStream_t>(queue.stream);
    if (cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream) != cudaSuccess ||
        cudaStreamSynchronize(stream) != cudaSuccess) {
      throw Failure("a copy between ranks failed");
    }
    return;
  }
#endif
  std::memcpy(target, source, bytes);
}

class PostOffice {
 public:
  void post(const device::Queue& queue, int from, const comm::Send& send) {
    std::vector<std::byte> message(send.bytes);
    copy_in_turn(queue, message.data(), send.data, send.bytes);
    const std::scoped_lock lock(mutex_);
    boxes_[{from, send.peer}].push_back(std::move(message));
    changed_.notify_all();
  }

  void collect(const device::Queue& queue, int to, const comm::Receive& receive) {
    std::unique_lock lock(mutex_);
    auto& box = boxes_[{receive.peer, to}];
    changed_.wait(lock, [&] { return error_ || !box.empty(); });
    if (error_) std::rethrow_exception(error_);
    if (box.front().size() != receive.bytes) throw Failure("ranks disagree on a message's size");
    copy_in_turn(queue, receive.data, box.front().data(), receive.bytes);
    box.pop_front();
  }

  void fail(const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = error;
    changed_.notify_all();
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::deque<std::vector<std::byte>>> boxes_;
  std::exception_ptr error_;
};

class ThreadTransport final : public comm::Transport {
 public:
  ThreadTransport(PostOffice& office, int rank, int ranks)
      : office_(&office), rank_(rank), ranks_(ranks) {}

  void all_gather(const device::Queue& queue, comm::Channel /*channel*/, const void* send,
                  void* receive, std::size_t bytes) override {
    for (int peer = 0; peer < ranks_; ++peer) office_->post(queue, rank_, {peer, send, bytes});
    for (int peer = 0; peer < ranks_; ++peer) {
      office_->collect(queue, rank_,
                       {peer, static_cast<std::byte*>(receive) + peer * bytes, bytes});
    }
  }

  void exchange(const device::Queue& queue, comm::Channel /*channel*/,
                std::span<const comm::Send> sends,
                std::span<const comm::Receive> receives) override {
    for (const comm::Send& send : sends) office_->post(queue, rank_, send);
    for (const comm::Receive& receive : receives) office_->collect(queue, rank_, receive);
  }

  void all_reduce(const device::Queue& queue, comm::Channel channel, void* data, Index count,
                  DType dtype) override {
    const auto sum = [&]<class T>(T* values) {
      std::vector<T> all(count * ranks_);
      all_gather(queue, channel, values, all.data(), count * sizeof(T));
      std::fill_n(values, count, T{0});
      for (Index i = 0; i < std::ssize(all); ++i) values[i % count] += all[i];
    };
    dtype == DType::f64 ? sum(static_cast<double*>(data)) : sum(static_cast<float*>(data));
  }

  bool asynchronous() const override { return false; }
  std::string describe() const override { return "threads"; }

 private:
  PostOffice* office_;
  int rank_;
  int ranks_;
};

}  // namespace

void on_thread_ranks(int ranks, const std::function<void(int, comm::Transport&)>& work) {
  // A transport that waits on the host cannot be captured.
  std::optional<ScopedVariable> no_graphs;
  if (ranks > 1) no_graphs.emplace("LOCKSTEP_CUDA_GRAPHS", "0");
  PostOffice office;
  {
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] {
        try {
          ThreadTransport transport(office, rank, ranks);
          work(rank, transport);
        } catch (...) {
          office.fail(std::current_exception());
        }
      });
    }
  }
  office.rethrow();
}

}  // namespace lockstep::testing
