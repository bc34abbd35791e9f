#include "tools/doctor/networks.hpp"

#include <algorithm>
#include <cerrno>
#include <random>

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/comm/gather.hpp"
#include "lockstep/io/files.hpp"

// One host listens and sends; the other connects and only reads. So if the address should belong to
// a stranger on the reader's side, that gets no data, and is told from the host by a token.

namespace lockstep::tools {
namespace {

constexpr int kPatienceMilliseconds = 2000;
constexpr double kStreamSeconds = 0.5;
constexpr std::size_t kBlockBytes = std::size_t{256} << 10;

struct Offer {
  /// The port is 0 if the host could not listen.
  sockaddr_in address{};
  std::uint64_t token = 0;
};

std::string bare_address(const comm::Interface& interface) {
  const std::string& address = interface.addresses.front();
  return address.substr(0, address.find('/'));
}

sockaddr* generic(sockaddr_in& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

/// Bound to a free port at the address of `interface`, which is left in `address`.
io::Descriptor bound_socket(const comm::Interface& interface, sockaddr_in& address) {
  io::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  address = {.sin_family = AF_INET};
  inet_pton(AF_INET, bare_address(interface).c_str(), &address.sin_addr);
  socklen_t length = sizeof(address);
  if (bind(socket.get(), generic(address), length) != 0) return io::Descriptor();
  getsockname(socket.get(), generic(address), &length);
  return socket;
}

bool ready(const io::Descriptor& socket, short event) {
  pollfd request{.fd = socket.get(), .events = event};
  return socket.get() >= 0 && poll(&request, 1, kPatienceMilliseconds) == 1;
}

/// Until the reader hangs up.
void send_stream(const io::Descriptor& listener, std::uint64_t token) {
  if (!ready(listener, POLLIN)) return;
  const io::Descriptor socket(
      accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const std::vector<std::uint64_t> block(kBlockBytes / sizeof(token), token);
  const Stopwatch watch;
  while (watch.seconds() < 4 * kStreamSeconds && ready(socket, POLLOUT)) {
    if (send(socket.get(), block.data(), kBlockBytes, MSG_NOSIGNAL) <= 0) return;
  }
}

/// Bytes a second.
double read_stream(const comm::Interface& interface, Offer offer) {
  sockaddr_in own{};
  const io::Descriptor socket = bound_socket(interface, own);
  const bool connected = connect(socket.get(), generic(offer.address), sizeof(offer.address)) == 0;
  // A later failure shows as nothing to read.
  if (!connected && errno != EINPROGRESS) return 0;
  std::vector<std::uint64_t> block(kBlockBytes / sizeof(offer.token));
  const auto receive = [&] {
    return ready(socket, POLLIN) ? recv(socket.get(), block.data(), kBlockBytes, 0) : 0;
  };
  if (receive() <= 0 || block[0] != offer.token) return 0;

  const Stopwatch watch;
  double bytes = 0;
  while (watch.seconds() < kStreamSeconds) {
    const ssize_t count = receive();
    if (count <= 0) break;
    bytes += static_cast<double>(count);
  }
  return bytes / watch.seconds();
}

}  // namespace

std::vector<Network> shared_networks(const Hosts& hosts) {
  std::vector<Network> networks;
  for (const comm::Interface& first : hosts.front().interfaces) {
    const comm::Subnet subnet(first.addresses.front());
    Network network{.cidr = subnet.text()};
    std::set<std::string> addresses;
    for (const Host& host : hosts) {
      const auto found = std::ranges::find_if(host.interfaces, [&](const auto& interface) {
        return subnet.contains(interface.addresses.front());
      });
      if (found == host.interfaces.end()) break;
      network.interfaces.push_back(*found);
      addresses.insert(bare_address(*found));
    }
    const bool known = std::ranges::count(networks, network.cidr, &Network::cidr) > 0;
    if (addresses.size() == hosts.size() && !known) networks.push_back(network);
  }
  return networks;
}

double measure_network(comm::World& world, const Hosts& hosts, const Link& link,
                       const Network& network) {
  const int sender = hosts[link.first].ranks.front();
  const int reader = hosts[link.second].ranks.back();
  Offer offer;
  io::Descriptor listener;
  if (world.rank() == sender) {
    offer.token = std::uint64_t{std::random_device()()} + 1;
    listener = bound_socket(network.interfaces[link.first], offer.address);
    if (listen(listener.get(), 1) != 0) offer = {};
  }
  offer = comm::gather_values(world, offer)[sender];
  if (offer.address.sin_port == 0) return 0;

  double bandwidth = 0;
  if (world.rank() == sender) send_stream(listener, offer.token);
  if (world.rank() == reader) bandwidth = read_stream(network.interfaces[link.second], offer);
  return comm::gather_values(world, bandwidth)[reader];
}

}  // namespace lockstep::tools
