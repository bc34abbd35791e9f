#include "lockstep/io/lease.hpp"

#include <array>
#include <charconv>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <optional>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/proc.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kLeasePrefix = ".claim+";
constexpr auto kPause = 100ms;
constexpr auto kRenewal = 10s;

struct Holder {
  /// Equal for processes that can see each other's pids: one boot, one pid namespace.
  std::string system;
  std::string pid;
  std::string start_time;
  std::string host;

  std::string file_name() const {
    return fmt::format("{}{}+{}+{}+{}", kLeasePrefix, system, pid, start_time, host);
  }

  static Holder of(const fs::path& lease) {
    Holder holder;
    std::istringstream fields(lease.filename().string().substr(kLeasePrefix.size()));
    for (std::string* field : {&holder.system, &holder.pid, &holder.start_time, &holder.host}) {
      std::getline(fields, *field, '+');
    }
    return holder;
  }

  static Holder this_process() {
    std::array<char, 128> host{};
    gethostname(host.data(), host.size() - 1);
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code ignored;
    const std::string pids = fs::read_symlink("/proc/self/ns/pid", ignored);
    return {Hasher().add(host.data()).add(boot).add(pids).hex(), std::to_string(getpid()),
            process_status(getpid()).value_or(ProcessStatus()).start_time, host.data()};
  }

  bool is_running_here() const {
    pid_t number = 0;
    std::from_chars(pid.data(), pid.data() + pid.size(), number);
    const auto status = process_status(number);
    return status && status->state != 'Z' && status->start_time == start_time;
  }
};

std::vector<fs::path> leases_in(const fs::path& folder) {
  std::vector<fs::path> leases;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (is_lease_name(path.filename().native())) leases.push_back(path);
  }
  return leases;
}

/// Opening a file makes NFS ask the server for its time.
std::optional<std::chrono::nanoseconds> modified(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.get(), &status) != 0 && stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

bool touch(const fs::path& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
}

bool create_empty(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)).get() >= 0;
}

void wait_a_moment(const LeaseOptions& options) {
  std::this_thread::sleep_for(kPause);
  if (options.poll) options.poll();
}

bool lives_on_this_host(const fs::path& lease, const LeaseOptions& options) {
  const Holder holder = Holder::of(lease);
  for (auto waited = 0ms; modified(lease) && holder.is_running_here(); waited += kPause) {
    if (waited >= options.grace) return true;
    wait_a_moment(options);
  }
  return false;
}

/// Watches the lease until it is renewed or expires. Its age is by the file system's clock, which
/// all hosts share.
bool lives_on_another_host(const fs::path& lease, const LeaseOptions& options) {
  const auto renewed = modified(lease);
  if (!renewed) return false;
  touch(lease.parent_path());
  const auto age = std::max(modified(lease.parent_path()).value_or(*renewed) - *renewed, 0ns);
  if (age >= options.expiry) return false;

  if (options.tell) {
    options.tell(
        fmt::format("{} was last used on {}. Waiting up to {} s to see whether that job lives.",
                    lease.parent_path().string(), Holder::of(lease).host,
                    std::chrono::ceil<std::chrono::seconds>(options.expiry - age).count()));
  }
  for (auto waited = age; waited < options.expiry; waited += kPause) {
    wait_a_moment(options);
    if (const auto latest = modified(lease); latest != renewed) return latest.has_value();
  }
  return false;
}

/// Returns the first holder that lives, if any does.
std::optional<Holder> remove_dead_leases(const fs::path& folder, const Holder& self,
                                         const LeaseOptions& options) {
  for (const fs::path& lease : leases_in(folder)) {
    Holder holder = Holder::of(lease);
    if (holder.system == self.system ? lives_on_this_host(lease, options)
                                     : lives_on_another_host(lease, options)) {
      return holder;
    }
    // A rival that had only withdrawn its file may be back by now, and keeps it.
    if (holder.system != self.system || !holder.is_running_here()) fs::remove(lease);
  }
  return std::nullopt;
}

void await_free(const fs::path& folder, const Holder& self, LeaseOptions options) {
  while (const auto holder = remove_dead_leases(folder, self, options)) {
    const std::string in_use = fmt::format("{} is in use by another job: process {} on {}.",
                                           folder.string(), holder->pid, holder->host);
    if (!options.queue) throw BadInput("{} Wait for it to end, or choose another --out.", in_use);
    if (const auto tell = std::exchange(options.tell, {})) tell(in_use + " Waiting for it to end.");
    wait_a_moment(options);
  }
}

/// The files of `mark_in_use`, which are removed when the process ends.
struct Marks {
  std::mutex mutex;
  std::set<fs::path> files;

  ~Marks() {
    for (const fs::path& file : files) unlink(file.c_str());
  }
};

}  // namespace

FolderLease::FolderLease(const fs::path& folder, const LeaseOptions& options) {
  const Holder self = Holder::this_process();
  file_ = folder / self.file_name();
  Random random(checksum(std::as_bytes(std::span(file_.native()))), 0, 0, "claim");
  while (true) {
    await_free(folder, self, options);
    if (!create_empty(file_)) {
      throw Failure("Cannot write in {}: {}.", folder.string(),
                    std::generic_category().message(errno));
    }
    if (leases_in(folder) == std::vector{file_}) break;
    // Two jobs came at once. Both withdraw, for different times.
    fs::remove(file_);
    std::this_thread::sleep_for(kPause * random.uniform(0, 3));
  }
  renewing_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any wake;
    while (!wake.wait_for(lock, stop, kRenewal, [&] { return stop.stop_requested(); })) renew();
  });
}

FolderLease::~FolderLease() {
  std::error_code ignored;
  fs::remove(file_, ignored);
}

bool FolderLease::renew() const {
  return touch(file_) || (errno != ENOENT && errno != ESTALE);
}

void FolderLease::require() const {
  if (renew()) return;
  throw Failure(
      "This job has lost its claim on {}: another took it for dead, or the folder was "
      "removed. It stops without writing there.",
      file_.parent_path().string());
}

void mark_in_use(const fs::path& folder) {
  static Marks marks;
  const fs::path file = fs::absolute(folder / Holder::this_process().file_name());
  const std::scoped_lock lock(marks.mutex);
  if (create_empty(file)) marks.files.insert(file);
}

std::optional<std::string> live_holder(const fs::path& folder, std::chrono::milliseconds expiry) {
  const std::string system = Holder::this_process().system;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  for (const fs::path& lease : leases_in(folder)) {
    const Holder holder = Holder::of(lease);
    if (holder.system == system ? holder.is_running_here()
                                : now - modified(lease).value_or(0ns) < expiry) {
      return fmt::format("process {} on {}", holder.pid, holder.host);
    }
  }
  return std::nullopt;
}

bool is_lease_name(std::string_view name) {
  return name.starts_with(kLeasePrefix);
}

}  // namespace lockstep::io
