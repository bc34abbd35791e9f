#include "cli/process.hpp"

#include <array>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/proc.hpp"

#include "support/temp_dir.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

struct Channel {
  io::Descriptor reading;
  io::Descriptor writing;
};

Channel open_channel(bool terminal) {
  std::array<int, 2> ends{};
  const winsize size{.ws_row = 24, .ws_col = 120};
  if (terminal ? openpty(ends.data(), &ends[1], nullptr, nullptr, &size) != 0
               : pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Failure("cannot open a pipe or terminal");
  }
  return {io::Descriptor(ends[0]), io::Descriptor(ends[1])};
}

Words command_for(const fs::path& folder, const Words& arguments, const Launch& launch) {
  Words words = {"env",
                 "TERM=xterm",
                 "CUDA_VISIBLE_DEVICES=",
                 "HF_HUB_OFFLINE=1",
                 "XDG_CACHE_HOME=" + (folder / "cache").string(),
                 "HF_HUB_CACHE=" + (folder / "hub").string()};
  words.insert(words.end(), launch.environment.begin(), launch.environment.end());
  if (launch.ranks > 0) {
    words.insert(words.end(),
                 {LOCKSTEP_MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                  "--mca", "odls_base_sigkill_timeout", "0", "-np", std::to_string(launch.ranks)});
  }
  words.push_back(launch.program.empty() ? LOCKSTEP_PROGRAM : launch.program);
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

}  // namespace

Process::Process(const fs::path& folder, const Words& arguments, const Launch& launch) {
  Words words = command_for(folder, arguments, launch);
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  Channel out = open_channel(launch.terminal);
  Channel err = open_channel(false);

  pid_ = fork();
  if (pid_ < 0) throw Failure("cannot fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out.writing.get(), STDOUT_FILENO);
    dup2(err.writing.get(), STDERR_FILENO);
    for (const auto& [resource, bytes] : {std::pair{RLIMIT_FSIZE, launch.file_size_limit},
                                          {RLIMIT_AS, launch.address_space_limit}}) {
      if (!bytes) continue;
      const rlimit limit{*bytes, *bytes};
      setrlimit(resource, &limit);
    }
    if (chdir(folder.c_str()) == 0) execvp(argv[0], argv.data());
    _exit(127);
  }
  out_ = std::move(out.reading);
  err_ = std::move(err.reading);
}

Process::~Process() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

pid_t Process::pid_of_rank(int rank) const {
  const std::string mark = fmt::format("OMPI_COMM_WORLD_RANK={}", rank) + '\0';
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    const auto status = io::process_status(pid);
    if (status && status->parent == pid_ &&
        contents_of(entry.path() / "environ").find(mark) != std::string::npos) {
      return pid;
    }
  }
  throw Failure("rank {} is not running", rank);
}

bool Process::running() const {
  siginfo_t ended{};
  return waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
}

Outcome Process::wait() {
  Outcome outcome;
  std::array<pollfd, 2> streams{{{out_.get(), POLLIN}, {err_.get(), POLLIN}}};
  while (streams[0].fd >= 0 || streams[1].fd >= 0) {
    poll(streams.data(), streams.size(), -1);
    for (pollfd& stream : streams) {
      if (stream.revents == 0) continue;
      std::array<char, 4096> piece{};
      const ssize_t count = read(stream.fd, piece.data(), piece.size());
      if (count > 0)
        (stream.fd == out_.get() ? outcome.out : outcome.err).append(piece.data(), count);
      if (count <= 0) stream.fd = -1;
    }
  }
  int status = 0;
  waitpid(std::exchange(pid_, -1), &status, 0);
  outcome.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return outcome;
}

FolderWatch::FolderWatch(const fs::path& folder) : events_(inotify_init1(IN_CLOEXEC)) {
  fs::create_directories(folder);
  if (inotify_add_watch(events_.get(), folder.c_str(), IN_CREATE | IN_MOVED_TO) < 0) {
    throw Failure("cannot watch {}", folder.string());
  }
}

bool FolderWatch::wait_for(const Process& writer,
                           const std::function<bool(const std::string&)>& wanted) const {
  while (true) {
    pollfd pending{events_.get(), POLLIN};
    if (poll(&pending, 1, 100) <= 0) {
      if (writer.running()) continue;
      return false;
    }
    std::array<char, 4096> events{};
    const ssize_t size = read(events_.get(), events.data(), events.size());
    for (std::size_t at = 0; std::cmp_less(at, size);) {
      inotify_event event{};
      std::memcpy(&event, &events.at(at), sizeof event);
      if (event.len > 0 && wanted(&events.at(at + sizeof event))) return true;
      at += sizeof event + event.len;
    }
  }
}

bool FolderWatch::wait_for(const Process& writer, const std::string& name) const {
  return wait_for(writer, [&](const std::string& file) { return file == name; });
}

}  // namespace lockstep::testing
