#include "lockstep/data/shards/stage.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/data/shards/copies.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/data/shards/manifest.hpp"
#include "lockstep/io/lease.hpp"

#include "data/shards/shard.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr Index kPieceBytes = Index{8} << 20U;

/// Not by the dataset's hash alone, which is the same however the shards are cut.
std::string name_of_copy(const Manifest& manifest, const std::vector<ShardRecord>& shards) {
  Hasher hasher;
  hasher.add(manifest.hash).add(manifest.unsplit ? 1 : 0).add(manifest.val_is_test ? 1 : 0);
  hasher.add(manifest.val_is_drawn ? 1 : 0).add(manifest.tests_training_identities ? 1 : 0);
  for (const ShardRecord& shard : shards) hasher.add(shard.file).add(shard.bytes).add(shard.hash);
  return fmt::format("lockstep-{:.16}", hasher.hex());
}

bool is_in(const fs::path& folder, const ShardRecord& shard) {
  std::error_code ignored;
  return std::cmp_equal(fs::file_size(folder / shard.file, ignored), shard.bytes);
}

void copy_shard(const fs::path& from, const fs::path& to, const ShardRecord& shard,
                const std::function<void(Index bytes)>& copied) {
  const Shard original(from, shard, /*keep_open=*/true);
  const io::InputFile file(original.path());
  const WorkFolder work(to);
  io::AtomicFile copy(work.path() / shard.file, original.path());
  std::vector<std::byte> piece;
  for (Index at = 0; at < shard.bytes; at += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, shard.bytes - at));
    file.read(at, piece);
    copy.append(piece);
    copied(std::ssize(piece));
  }
  copy.commit();
  try {
    Shard(work.path(), shard, /*keep_open=*/true).verify();
  } catch (const BadInput&) {
    original.verify();  // The likelier culprit.
    throw Failure("the copy of {} in {} differs from it; is that disk sound?",
                  original.path().string(), to.string());
  }
  fs::rename(work.path() / shard.file, to / shard.file);
}

}  // namespace

Staged stage(comm::World& world, const fs::path& shards, const fs::path& local,
             const std::function<void(Index done, Index total)>& progress) {
  const Manifest manifest = read_manifest(shards);
  std::vector<ShardRecord> records;
  for (const SplitRecord& split : manifest.splits) {
    records.insert(records.end(), split.shards.begin(), split.shards.end());
  }
  Staged staged{local / name_of_copy(manifest, records)};
  create_folder(staged.folder);
  if (world.local_rank() == 0) io::mark_in_use(staged.folder);

  // Dealt out whether present or not: beside another job, two ranks may see different ones missing.
  std::vector<ShardRecord> own;
  Index total = 0;
  for (Index i = 0; i < std::ssize(records); ++i) {
    if (is_in(staged.folder, records[i])) continue;
    staged.bytes_copied += records[i].bytes;
    if (i % world.local_size() != world.local_rank()) continue;
    own.push_back(records[i]);
    total += records[i].bytes;
  }
  if (world.local_rank() == 0) {
    remove_abandoned(staged.folder, std::chrono::hours(1));  // A younger one may be another job's.
    remove_abandoned(local, std::chrono::hours(24));
    record_source(staged.folder, source_of(shards));
    if (staged.bytes_copied > 0) {
      staged.removals = remove_old_copies(
          staged.folder, {.room = static_cast<std::uintmax_t>(staged.bytes_copied)});
    }
    require_space(staged.folder, staged.bytes_copied, "--stage");
  }
  world.barrier();

  Index done = 0;
  for (const ShardRecord& shard : own) {
    if (is_in(staged.folder, shard)) continue;
    copy_shard(shards, staged.folder, shard, [&](Index bytes) {
      world.poll();
      progress(done += bytes, total);
    });
  }
  world.barrier();
  if (world.local_rank() == 0 && !has_readable_manifest(staged.folder)) {
    write_manifest(manifest, staged.folder);
  }
  world.barrier();
  return staged;
}

}  // namespace lockstep::data
