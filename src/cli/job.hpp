#pragma once

#include <cstdio>
#include <vector>

#include "lockstep/run/job.hpp"

#include "cli/command.hpp"

namespace lockstep::cli {

Option set_option();
Option threads_option();
Option skip_bad_option();
/// For the commands that read a training image more than once.
Option image_cache_option();

/// `own`, and then the options of every command that runs a model.
std::vector<Option> with_job_options(std::vector<Option> own, Occurs data = Occurs::once);

/// A job as the options of `with_job_options` describe it, with its log on `stream`.
class CommandJob {
 public:
  CommandJob(comm::World& world, const Arguments& arguments, std::FILE* stream = stdout);

  const run::Job& job() const { return job_; }

 private:
  run::Log log_;
  run::Job job_;
};

}  // namespace lockstep::cli
