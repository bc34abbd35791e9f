#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <sys/resource.h>
#include <sys/types.h>

#include "lockstep/io/files.hpp"

namespace lockstep::testing {

using Words = std::vector<std::string>;

struct Outcome {
  /// 128 + N after death by signal N.
  int code = 0;
  std::string out;
  std::string err;
};

struct Launch {
  /// 0 to run without mpirun.
  int ranks = 0;
  /// RLIMIT_FSIZE, which stands in for a full disk.
  std::optional<rlim_t> file_size_limit;
  /// Standard output is a terminal, 120 columns wide.
  bool terminal = false;
  /// Another than the real one.
  std::string program;
  /// NAME=VALUE.
  Words environment;
  /// RLIMIT_AS, as `ulimit -v` sets it.
  std::optional<rlim_t> address_space_limit;
};

/// The real program, running in `folder`, which also holds its caches. It sees no GPU.
class Process {
 public:
  Process(const std::filesystem::path& folder, const Words& arguments, const Launch& launch = {});
  /// Ends it, if it still runs.
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Of the program, or of mpirun.
  pid_t pid() const { return pid_; }
  pid_t pid_of_rank(int rank) const;
  bool running() const;
  Outcome wait();

 private:
  pid_t pid_ = -1;
  io::Descriptor out_;
  io::Descriptor err_;
};

/// Sees files being created in a folder or renamed into it, so that tests need not guess at times.
class FolderWatch {
 public:
  /// Creates the folder.
  explicit FolderWatch(const std::filesystem::path& folder);

  /// Waits for a file whose name `wanted` accepts. False if `writer` ends first.
  bool wait_for(const Process& writer, const std::function<bool(const std::string&)>& wanted) const;
  bool wait_for(const Process& writer, const std::string& name) const;

 private:
  io::Descriptor events_;
};

}  // namespace lockstep::testing
