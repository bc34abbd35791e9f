#include "lockstep/comm/network.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>
#include <optional>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "lockstep/base/error.hpp"

namespace lockstep::comm {
namespace {

constexpr int kAddressBits = 32;

std::optional<std::uint32_t> parse_address(std::string_view text) {
  in_addr address{};
  const std::string bare(text.substr(0, text.find('/')));
  if (inet_pton(AF_INET, bare.c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

std::string cidr_text(std::uint32_t address, int prefix) {
  return fmt::format("{}.{}.{}.{}/{}", address >> 24U, address >> 16U & 0xFFU,
                     address >> 8U & 0xFFU, address & 0xFFU, prefix);
}

std::uint32_t address_in(const sockaddr* socket) {
  sockaddr_in internet{};
  std::memcpy(&internet, socket, sizeof(internet));
  return ntohl(internet.sin_addr.s_addr);
}

// A virtual link reports -1, or fails to be read.
int link_speed(const std::string& name) {
  int megabits = 0;
  std::ifstream("/sys/class/net/" + name.substr(0, name.find(':')) + "/speed") >> megabits;
  return std::max(megabits, 0);
}

}  // namespace

Subnet::Subnet(std::string_view cidr) {
  const std::size_t slash = cidr.find('/');
  const std::string_view length = slash == std::string_view::npos ? "" : cidr.substr(slash + 1);
  const auto address = parse_address(cidr);
  const auto [end, error] = std::from_chars(length.begin(), length.end(), prefix_);
  if (!address || error != std::errc() || end != length.end() || prefix_ < 0 ||
      prefix_ > kAddressBits) {
    throw BadInput(
        "'{}' is no IPv4 network. Write one as 10.0.0.0/24; `ip -brief address` shows a host's.",
        cidr);
  }
  address_ = *address & mask();
}

std::uint32_t Subnet::mask() const {
  return prefix_ == 0 ? 0 : ~std::uint32_t{0} << static_cast<unsigned>(kAddressBits - prefix_);
}

bool Subnet::contains(std::string_view address) const {
  const auto number = parse_address(address);
  return number && (*number & mask()) == address_;
}

std::string Subnet::text() const {
  return cidr_text(address_, prefix_);
}

std::vector<Interface> host_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if ((entry->ifa_flags & IFF_UP) == 0) continue;
    const std::string name = entry->ifa_name;
    auto known = std::ranges::find(interfaces, name, &Interface::name);
    if (known == interfaces.end()) {
      known = interfaces.insert(known, {.name = name,
                                        .loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0,
                                        .megabits = link_speed(name)});
    }
    known->addresses.push_back(
        cidr_text(address_in(entry->ifa_addr), std::popcount(address_in(entry->ifa_netmask))));
  }
  return interfaces;
}

Interface choose_interface(std::span<const Interface> interfaces, const Subnet& subnet,
                           std::string_view host) {
  const Interface* best = nullptr;
  std::string others;
  for (const Interface& interface : interfaces) {
    for (const std::string& address : interface.addresses) {
      others += fmt::format("{}{} on {}", others.empty() ? "" : ", ", address, interface.name);
      if (!subnet.contains(address)) continue;
      if (best == nullptr || interface.megabits > best->megabits) best = &interface;
    }
  }
  if (best != nullptr) return *best;
  throw BadInput("--network {}: {} has no address there. It has {}.", subnet.text(), host,
                 others.empty() ? "none at all" : others);
}

std::map<std::string, std::string> interface_settings(const Interface& interface) {
  // Without the equals sign, NCCL would take eth1 to mean eth10 as well.
  return {{"OMPI_MCA_btl_tcp_if_include", interface.name},
          {"NCCL_SOCKET_IFNAME", "=" + interface.name},
          {"NCCL_SOCKET_FAMILY", "AF_INET"}};
}

}  // namespace lockstep::comm
