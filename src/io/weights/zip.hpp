#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace lockstep::io::weights {

/// A zip or zip64 archive in memory, with members stored or deflated. libarchive will not do: it
/// hides a member's CRC, and so cannot tell a damaged file from one that torch.save gave none.
class Zip {
 public:
  explicit Zip(std::string_view bytes);

  bool has(std::string_view name) const { return members_.contains(name); }
  /// The first member's name that ends in `ending`; empty if none does.
  std::string_view ending_in(std::string_view ending) const;
  /// Checked against its CRC, and valid as long as the Zip and its bytes are.
  std::string_view read(std::string_view name);

 private:
  struct Member {
    std::uint16_t method = 0;
    std::uint32_t crc = 0;
    std::uint64_t packed_size = 0;
    std::uint64_t size = 0;
    std::uint64_t header = 0;
    bool checked = false;
    std::string inflated;
  };

  void inflate(std::string_view packed, Member& member);

  std::string_view bytes_;
  std::map<std::string_view, Member, std::less<>> members_;
  std::uint64_t inflated_bytes_ = 0;
};

}  // namespace lockstep::io::weights
