#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lockstep/io/files.hpp"
#include "lockstep/io/image_part.hpp"

namespace lockstep::data {

/// The decoded images of one split, in memory that the processes of a host can share. Thread-safe.
///
/// It keeps what comes first, and never evicts. In a shuffled epoch every image is as likely to
/// come next, so no choice has more hits, while evicting the oldest would drop just those that the
/// epoch has yet to reach. It also needs no lock: a process that dies while it adds an image only
/// leaves that image out.
///
/// The memory is a file without a name, which ends with its last user and does not count against
/// /dev/shm. Pixels are read and written, not mapped, so a lack of memory is an error and not a
/// signal, and no process's resident size includes them.
class ImageCache {
 public:
  struct Usage {
    std::size_t capacity = 0;
    std::size_t bytes = 0;
    /// An image counts once for each size at which it is held.
    Index images = 0;
    bool full = false;
    /// An estimate: every sample, at each of the sizes that have come up.
    std::size_t bytes_for_all = 0;
    /// The hits and misses of this process alone.
    Index hits = 0;
    Index misses = 0;
  };

  /// `bytes` include the index, and are taken only as they fill. Null if they leave no room for
  /// pixels, or the system refuses.
  static std::shared_ptr<ImageCache> create(Index samples, std::size_t bytes);
  /// The cache of another process. Null if that cannot be seen from this one.
  static std::shared_ptr<ImageCache> join(Index samples, const std::string& address);

  /// For `create` and `join`.
  ImageCache(io::Descriptor file, std::span<std::byte> index, std::string address);
  ~ImageCache();
  ImageCache(const ImageCache&) = delete;
  ImageCache& operator=(const ImageCache&) = delete;

  /// Valid while the cache's creator lives.
  const std::string& address() const { return address_; }
  /// Is asked now and then as the cache grows; after one refusal it counts as full. Set it before
  /// any thread uses the cache.
  void grow_while(std::function<bool()> allowed) { may_grow_ = std::move(allowed); }

  /// The rows of a cached image that `choose` wants, or all rows if `choose` is null.
  std::optional<io::ImagePart> find(Index sample, Index reduction, const io::ChoosePart& choose);
  /// Whether the image is there at its full size.
  bool holds(Index sample) const;

  /// Whether `keep` is worth calling.
  bool wants(Index sample, Index reduction) const;
  /// Does nothing if there is no room, or someone else was first. An image that is `irreducible`
  /// is given with a reduction of 1, and answers for all.
  void keep(Index sample, Index reduction, const io::Image& image, bool irreducible);

  Usage usage() const;

 private:
  struct Header;
  struct Slot;

  static std::size_t index_bytes(Index samples);
  static std::shared_ptr<ImageCache> map(io::Descriptor file, Index samples, std::string address);

  Header& header() const;
  Slot& slot(Index sample, Index reduction) const;
  const Slot* filled_slot(Index sample, Index reduction) const;
  /// The offset of `size` bytes that are the caller's alone.
  std::optional<std::size_t> reserve(std::size_t size);

  io::Descriptor file_;
  std::span<std::byte> index_;
  std::string address_;
  std::function<bool()> may_grow_;
  std::atomic<Index> hits_ = 0;
  std::atomic<Index> misses_ = 0;
};

}  // namespace lockstep::data
