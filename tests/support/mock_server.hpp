#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lockstep/io/files.hpp"

namespace lockstep::testing {

/// An HTTP server on a free loopback port. `answer` turns a request's text into the response's.
/// Without one, the port is held but refuses connections.
class MockServer {
 public:
  using Answer = std::function<std::string(const std::string&)>;

  explicit MockServer(Answer answer) : answer_(std::move(answer)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_.get(), generic, size) != 0 ||
        getsockname(socket_.get(), generic, &size) != 0 ||
        (answer_ && listen(socket_.get(), 8) != 0)) {
      throw std::runtime_error("cannot open a loopback port");
    }
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    if (answer_) thread_ = std::jthread([this] { serve(); });
  }
  ~MockServer() { shutdown(socket_.get(), SHUT_RDWR); }
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;

  const std::string& url() const { return url_; }
  std::vector<std::string> requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

 private:
  void serve() {
    for (;;) {
      const io::Descriptor client(accept(socket_.get(), nullptr, nullptr));
      if (client.get() < 0) return;
      std::string request;
      std::array<char, 1024> piece{};
      while (!request.ends_with("\r\n\r\n")) {
        const ssize_t count = read(client.get(), piece.data(), piece.size());
        if (count <= 0) break;
        request.append(piece.data(), count);
      }
      {
        const std::scoped_lock lock(mutex_);
        requests_.push_back(request);
      }
      const std::string response = answer_(request);
      send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
    }
  }

  Answer answer_;
  io::Descriptor socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace lockstep::testing
