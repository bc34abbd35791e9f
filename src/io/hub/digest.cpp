#include "io/hub/digest.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "lockstep/base/error.hpp"

namespace lockstep::io::hub {
namespace {

constexpr std::string_view kHexadecimal = "0123456789abcdef";

/// The digest of `prefix` followed by the file.
std::string hex_digest(const EVP_MD* method, const std::string& prefix, const InputFile& file) {
  constexpr std::uint64_t kPiece = std::uint64_t{1} << 20U;
  const auto require = [&](int result) {
    if (result != 1) throw Failure("OpenSSL cannot compute the hash of a download");
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(EVP_DigestInit_ex(state.get(), method, nullptr));
  require(EVP_DigestUpdate(state.get(), prefix.data(), prefix.size()));
  std::vector<std::byte> piece;
  for (std::uint64_t at = 0; at < file.size(); at += kPiece) {
    piece.resize(std::min(kPiece, file.size() - at));
    file.read(at, piece);
    require(EVP_DigestUpdate(state.get(), piece.data(), piece.size()));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(state.get(), bytes.data(), &size));
  return fmt::format("{:02x}", fmt::join(bytes.begin(), bytes.begin() + size, ""));
}

}  // namespace

Digest Digest::of_etag(const std::string& etag) {
  if (etag.find_first_not_of(kHexadecimal) != std::string::npos) return {};
  if (etag.size() == 40) return {etag, Kind::git_blob};
  return {etag.size() == 64 ? etag : ""};
}

Digest Digest::in_name(const std::filesystem::path& name) {
  constexpr std::size_t kLeastDigits = 8;
  const std::string stem = name.stem();
  const std::size_t dash = stem.find_last_not_of(kHexadecimal);
  if (name.extension() != ".pth" || dash == std::string::npos || stem[dash] != '-') return {};
  const std::string digits = stem.substr(dash + 1);
  // Decimal digits alone are more likely a date or a step.
  const bool hash =
      digits.size() >= kLeastDigits && digits.find_first_of("abcdef") != std::string::npos;
  return {hash ? digits : ""};
}

bool Digest::fits(const InputFile& file) const {
  if (start.empty()) return true;
  const std::string found =
      kind == Kind::sha256
          ? hex_digest(EVP_sha256(), "", file)
          : hex_digest(EVP_sha1(), fmt::format("blob {}", file.size()) + '\0', file);
  return found.starts_with(start);
}

}  // namespace lockstep::io::hub
