#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::comm {

/// A range of IPv4 addresses.
class Subnet {
 public:
  /// From CIDR notation, in which any address of the range may stand. Throws BadInput.
  explicit Subnet(std::string_view cidr);

  /// `address` may carry a prefix length, which is ignored.
  bool contains(std::string_view address) const;
  /// "10.0.0.0/24".
  std::string text() const;

 private:
  std::uint32_t mask() const;

  std::uint32_t address_ = 0;
  int prefix_ = 0;
};

struct Interface {
  std::string name;
  /// IPv4, as "10.0.0.7/24".
  std::vector<std::string> addresses;
  bool loopback = false;
  /// The link's speed in Mbit/s as its driver reports it, or 0 if it reports none.
  int megabits = 0;
};

/// This host's interfaces that are up and have an IPv4 address.
std::vector<Interface> host_interfaces();

/// The fastest of `interfaces` that has an address in `subnet`. Throws BadInput, naming `host` and
/// what it has, if there is none.
Interface choose_interface(std::span<const Interface> interfaces, const Subnet& subnet,
                           std::string_view host);

/// The environment variables that keep the sockets of MPI and NCCL to `interface`.
std::map<std::string, std::string> interface_settings(const Interface& interface);

}  // namespace lockstep::comm
