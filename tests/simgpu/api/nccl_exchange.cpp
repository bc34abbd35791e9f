#include "simgpu/api/nccl_exchange.hpp"

#include <algorithm>
#include <list>
#include <map>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/memory.hpp"

namespace simgpu {
namespace {

/// Over all communicators.
struct {
  std::uint64_t issued = 0;
  std::uint64_t started = 0;
  int running = 0;
  /// By peer, those that have sent to it and received from it.
  std::map<int, std::uint64_t> sent, received;
} launches;

struct Header {
  Call call;
  std::uint64_t bytes;
  std::uint64_t type;
  std::uint64_t captured;
  /// Among the launches that join these two ranks, on any communicator.
  std::uint64_t number;

  bool operator==(const Header&) const = default;
  std::string describe() const {
    return text(bytes, " bytes of type ", type, " in call ", static_cast<int>(call), " of launch ",
                number, captured != 0 ? ", from a graph" : ", from the host");
  }
};

struct Message {
  Header expected;
  std::byte* data;
  Header header = expected;
  std::size_t moved = 0;

  std::span<std::byte> rest() {
    if (moved < sizeof(Header)) return std::as_writable_bytes(std::span(&header, 1)).subspan(moved);
    return std::span(data, expected.bytes).subspan(moved - sizeof(Header));
  }
};

/// As in a ring, each part of the sum starts at another rank.
template <class T>
void add_parts(const std::vector<std::byte>& parts, int ranks, std::byte* target) {
  const std::size_t count = parts.size() / ranks / sizeof(T);
  for (std::size_t i = 0; i < count; ++i) {
    T sum = 0;
    for (int turn = 0; turn < ranks; ++turn) {
      sum +=
          reinterpret_cast<const T*>(parts.data())[(i * ranks / count + turn) % ranks * count + i];
    }
    reinterpret_cast<T*>(target)[i] = sum;
  }
}

/// One launch on its way.
class Exchange {
 public:
  Exchange(const std::vector<Request>& requests, bool captured)
      : requests_(requests),
        own_(*requests.front().communicator),
        turn_(own_.issued++),
        launch_(launches.issued++),
        outgoing_(own_.ranks),
        incoming_(own_.ranks),
        captured_(captured) {
    for (int peer = 0; peer < own_.ranks; ++peer) {
      sent_numbers_.push_back(launches.sent[peer] += involves(peer, Call::send) ? 1 : 0);
      received_numbers_.push_back(launches.received[peer] += involves(peer, Call::receive) ? 1 : 0);
    }
  }

  bool step(Footprint& footprint) {
    if (!started_) {
      if (!may_start()) return false;
      started_ = true;
      ++launches.started;
      ++launches.running;
      for (const Request& request : requests_) post(request, footprint);
    }
    bool done = true;
    for (int peer = 0; peer < own_.ranks; ++peer) {
      const bool left = own_.links.has_left(peer);
      if (move(peer)) continue;
      done = false;
      // Only the network reports a lost peer. Within a host, the kernel waits for ever.
      own_.peer_lost |= left && !setting("NCCL_HOSTID", "").empty();
    }
    if (!done && !own_.closed) return false;
    for (const auto& finish : finishers_) finish();
    ++own_.ended;
    --launches.running;
    return true;
  }

 private:
  /// Without the implicit order, nothing promises that two communicators' kernels run at once.
  /// With it, older versions still run those of a graph one after the other.
  bool may_start() const {
    static const bool ordered =
        nccl_version() >= 22600 && setting("NCCL_LAUNCH_ORDER_IMPLICIT", "0") == "1";
    static const bool in_graphs = nccl_version() >= 22700 && gpu().driver >= 12090;
    const bool overlap = in_graphs || !captured_;
    if (own_.ended != turn_ || (ordered && launches.started != launch_)) return false;
    return (ordered && overlap) || launches.running == 0;
  }

  void post(const Request& request, Footprint& footprint) {
    const std::size_t bytes = request.bytes;
    const auto header = [&](std::uint64_t number) {
      return Header{std::max(request.call, Call::receive), bytes, request.type, captured_ ? 1U : 0U,
                    number};
    };
    const auto send = [&](int peer, std::byte* data) {
      outgoing_[peer].push_back({header(sent_numbers_[peer]), data});
    };
    const auto receive = [&](int peer, std::byte* data) {
      incoming_[peer].push_back({header(received_numbers_[peer]), data});
    };
    const std::size_t arriving = request.call == Call::all_gather ? bytes * own_.ranks : bytes;
    std::byte* source = nullptr;
    std::byte* target = nullptr;
    if (bytes > 0 && request.call != Call::receive)
      source = const_cast<std::byte*>(read_device(request.source, bytes, footprint));
    if (bytes > 0 && request.call != Call::send)
      target = write_device(request.target, arriving, footprint);
    if (request.call == Call::send) return send(request.peer, source);
    std::byte* last = target + arriving - 1;
    if (request.call == Call::receive) {
      spoil_if(planted("wrong-send"), request, last);
      return receive(request.peer, target);
    }

    const std::byte* in_place =
        request.call == Call::all_gather ? target + own_.rank * bytes : target;
    if (source != in_place && source < target + arriving && target < source + bytes) {
      fail(cudaErrorLaunchFailure, "NCCL's buffers overlap, but not as an in-place call's do");
    }
    if (request.call == Call::all_reduce) {
      auto parts = std::make_shared<std::vector<std::byte>>(bytes * own_.ranks);
      const auto add = request.type == ncclFloat32 ? add_parts<float> : add_parts<double>;
      finishers_.emplace_back([=, ranks = own_.ranks] { add(*parts, ranks, target); });
      target = parts->data();
    }
    for (int peer = 0; peer < own_.ranks; ++peer) {
      send(peer, source);
      receive(peer, target + peer * bytes);
    }
    spoil_if(planted(request.call == Call::all_reduce ? "wrong-sum" : "wrong-gather"), request,
             last);
  }

  /// As a faulty link might, it damages only large messages.
  void spoil_if(bool faulty, const Request& request, std::byte* byte) {
    if (faulty && request.bytes > 65536) finishers_.emplace_back([=] { *byte ^= std::byte{1}; });
  }

  /// Says whether all is done with this peer.
  bool move(int peer) {
    for (auto& queue = outgoing_[peer]; !queue.empty();) {
      const std::size_t count = own_.links.send(peer, queue.front().rest());
      queue.front().moved += count;
      if (queue.front().rest().empty()) queue.pop_front();
      if (count == 0) break;
    }
    for (auto& queue = incoming_[peer]; !queue.empty();) {
      Message& message = queue.front();
      const std::size_t count = own_.links.receive(peer, message.rest());
      message.moved += count;
      if (message.moved >= sizeof(Header) && message.header != message.expected) {
        fail(cudaErrorLaunchFailure, "NCCL calls do not match: rank ", own_.rank, " expects ",
             message.expected.describe(), ", and rank ", peer, " sends ",
             message.header.describe());
      }
      if (message.rest().empty()) queue.pop_front();
      if (count == 0) break;
    }
    return outgoing_[peer].empty() && incoming_[peer].empty() &&
           (!involves(peer, Call::send) || own_.links.delivered(peer));
  }

  bool involves(int peer, Call direction) const {
    return std::ranges::any_of(requests_, [&](const Request& request) {
      return request.call > Call::receive || (request.call == direction && request.peer == peer);
    });
  }

  std::vector<Request> requests_;
  ncclComm& own_;
  std::uint64_t turn_;
  std::uint64_t launch_;
  std::vector<std::list<Message>> outgoing_;
  std::vector<std::list<Message>> incoming_;
  bool captured_;
  std::vector<std::uint64_t> sent_numbers_;
  std::vector<std::uint64_t> received_numbers_;
  std::vector<std::function<void()>> finishers_;
  bool started_ = false;
};

}  // namespace

int nccl_version() {
  return std::stoi(setting("SIMGPU_NCCL_VERSION", text(NCCL_VERSION_CODE).c_str()));
}

Step start_exchange(const std::vector<Request>& requests, bool captured) {
  return [exchange = std::make_shared<Exchange>(requests, captured)](Footprint& footprint) {
    return exchange->step(footprint);
  };
}

}  // namespace simgpu
