#include "lockstep/data/loader/image_cache.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <random>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace lockstep::data {
namespace {

/// 1, 2, 4 and 8.
constexpr Index kReductions = 4;
constexpr std::size_t kBytesBetweenChecks = std::size_t{32} << 20U;

/// The offsets that mark a slot without pixels.
constexpr std::size_t kVacant = 0;
constexpr std::size_t kClaimed = 1;

static_assert(std::atomic<std::size_t>::is_always_lock_free, "processes share these");

Index place_of(Index reduction) {
  return std::countr_zero(static_cast<unsigned>(reduction));
}

}  // namespace

// The file is a Header, the Slots, and then pixels. All start as zeros.

struct ImageCache::Header {
  std::size_t capacity;
  std::atomic<std::size_t> end;
  /// By reduction.
  std::array<std::atomic<std::size_t>, kReductions> images;
  std::array<std::atomic<std::size_t>, kReductions> bytes;
  std::atomic<bool> full;
};

struct ImageCache::Slot {
  /// Written last, so that the rest and the pixels are complete for whoever sees it.
  std::atomic<std::size_t> offset;
  std::int32_t height;
  std::int32_t width;
  std::int32_t orientation;
  bool irreducible;
};

std::size_t ImageCache::index_bytes(Index samples) {
  return sizeof(Header) + samples * kReductions * sizeof(Slot);
}

std::shared_ptr<ImageCache> ImageCache::create(Index samples, std::size_t bytes) {
  rlimit largest_file{};
  getrlimit(RLIMIT_FSIZE, &largest_file);
  bytes = std::min<std::size_t>(bytes, largest_file.rlim_cur);
  if (bytes <= index_bytes(samples)) return nullptr;

  std::random_device random;
  const std::string name = fmt::format("lockstep-images-{:08x}{:08x}", random(), random());
  io::Descriptor file(memfd_create(name.c_str(), MFD_CLOEXEC));
  // The index is mapped, so it must have its pages before it is touched.
  if (posix_fallocate(file.get(), 0, static_cast<off_t>(index_bytes(samples))) != 0) return nullptr;
  std::string address = fmt::format("/proc/{}/fd/{} {}", getpid(), file.get(), name);
  auto cache = map(std::move(file), samples, std::move(address));
  if (!cache) return nullptr;
  cache->header().capacity = bytes;
  cache->header().end = index_bytes(samples);
  return cache;
}

std::shared_ptr<ImageCache> ImageCache::join(Index samples, const std::string& address) {
  const std::size_t space = address.find(' ');
  if (space == std::string::npos) return nullptr;
  const std::string path = address.substr(0, space);
  // In another container, that process number is someone else's.
  std::error_code unseen;
  const std::string target = std::filesystem::read_symlink(path, unseen);
  if (target.find(address.substr(space + 1)) == std::string::npos) return nullptr;
  return map(io::Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC)), samples, address);
}

std::shared_ptr<ImageCache> ImageCache::map(io::Descriptor file, Index samples,
                                            std::string address) {
  const std::size_t size = index_bytes(samples);
  void* index = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (index == MAP_FAILED) return nullptr;
  return std::make_shared<ImageCache>(
      std::move(file), std::span(static_cast<std::byte*>(index), size), std::move(address));
}

ImageCache::ImageCache(io::Descriptor file, std::span<std::byte> index, std::string address)
    : file_(std::move(file)), index_(index), address_(std::move(address)) {}

ImageCache::~ImageCache() {
  munmap(index_.data(), index_.size());
}

ImageCache::Header& ImageCache::header() const {
  return *reinterpret_cast<Header*>(index_.data());
}

ImageCache::Slot& ImageCache::slot(Index sample, Index reduction) const {
  auto* slots = reinterpret_cast<Slot*>(index_.data() + sizeof(Header));
  return slots[sample * kReductions + place_of(reduction)];
}

const ImageCache::Slot* ImageCache::filled_slot(Index sample, Index reduction) const {
  if (const Slot& own = slot(sample, reduction); own.offset > kClaimed) return &own;
  return holds(sample) && slot(sample, 1).irreducible ? &slot(sample, 1) : nullptr;
}

bool ImageCache::holds(Index sample) const {
  return slot(sample, 1).offset > kClaimed;
}

std::optional<io::ImagePart> ImageCache::find(Index sample, Index reduction,
                                              const io::ChoosePart& choose) {
  if (const Slot* entry = filled_slot(sample, reduction)) {
    const Range rows = choose ? choose(entry->height, entry->width).rows : Range{0, entry->height};
    const Index line = entry->width * io::kChannels;
    std::vector<std::uint8_t> pixels(rows.size() * line);
    const auto offset = static_cast<off_t>(entry->offset + rows.begin * line);
    if (pread(file_.get(), pixels.data(), pixels.size(), offset) == std::ssize(pixels)) {
      ++hits_;
      return io::ImagePart{{rows.size(), entry->width, std::move(pixels), entry->orientation},
                           entry->height,
                           entry->width,
                           rows.begin};
    }
  }
  ++misses_;
  return std::nullopt;
}

bool ImageCache::wants(Index sample, Index reduction) const {
  return !header().full && slot(sample, reduction).offset == kVacant;
}

std::optional<std::size_t> ImageCache::reserve(std::size_t size) {
  Header& shared = header();
  std::size_t begin = shared.end;
  do {
    if (size > shared.capacity - begin) {
      // One giant must not shut out the rest.
      if (shared.capacity - begin < shared.capacity / 16) shared.full = true;
      return std::nullopt;
    }
  } while (!shared.end.compare_exchange_weak(begin, begin + size));
  const bool due = begin / kBytesBetweenChecks != (begin + size) / kBytesBetweenChecks;
  if (!due || !may_grow_ || may_grow_()) return begin;
  shared.full = true;
  return std::nullopt;
}

void ImageCache::keep(Index sample, Index reduction, const io::Image& image, bool irreducible) {
  Slot& entry = slot(sample, reduction);
  std::size_t vacant = kVacant;
  if (header().full || !entry.offset.compare_exchange_strong(vacant, kClaimed)) return;
  const std::optional<std::size_t> offset = reserve(image.pixels.size());
  if (!offset) return;
  if (pwrite(file_.get(), image.pixels.data(), image.pixels.size(), static_cast<off_t>(*offset)) !=
      std::ssize(image.pixels)) {
    header().full = true;
    return;
  }
  entry.height = static_cast<std::int32_t>(image.height);
  entry.width = static_cast<std::int32_t>(image.width);
  entry.orientation = image.orientation;
  entry.irreducible = irreducible;
  entry.offset = *offset;
  ++header().images[place_of(reduction)];
  header().bytes[place_of(reduction)] += image.pixels.size();
}

ImageCache::Usage ImageCache::usage() const {
  const Header& shared = header();
  const std::size_t samples = (index_.size() - sizeof(Header)) / sizeof(Slot) / kReductions;
  Usage usage{shared.capacity, shared.end, 0, shared.full, index_.size(), hits_, misses_};
  for (Index place = 0; place < kReductions; ++place) {
    const std::size_t images = shared.images[place];
    usage.images += static_cast<Index>(images);
    if (images > 0) usage.bytes_for_all += shared.bytes[place] / images * samples;
  }
  return usage;
}

}  // namespace lockstep::data
