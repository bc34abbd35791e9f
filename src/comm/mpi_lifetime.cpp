#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include <unistd.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/comm/launcher.hpp"
#include "lockstep/comm/network.hpp"

#include "comm/cores.hpp"
#include "comm/mpi.hpp"

namespace lockstep::comm {
namespace {

void keep_to_network(const std::string& cidr, const std::string& host) {
  const Interface chosen = choose_interface(host_interfaces(), Subnet(cidr), host);
  for (const auto& [name, value] : interface_settings(chosen)) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  // Open MPI refuses to have both.
  unsetenv("OMPI_MCA_btl_tcp_if_exclude");
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "an unnamed host";
}

// MPI_Finalize holds every rank until the speaker has printed, but promises nothing about a job
// with abandoned messages.
void finalize_or_exit(Clock::duration limit, ExitCode code) {
  std::promise<void> finalized;
  const std::jthread guard([&, done = finalized.get_future()] {
    if (done.wait_for(limit) == std::future_status::timeout) std::_Exit(static_cast<int>(code));
  });
  MPI_Finalize();
  finalized.set_value();
}

}  // namespace

World::Mpi::Mpi(const WorldOptions& options)
    : host(host_name()), started_(!options.alone && has_launcher(process_environment)) {
  if (!options.network.empty()) keep_to_network(options.network, host);
  if (options.hang_timeout > 0) {
    const std::chrono::duration<double> timeout(options.hang_timeout);
    patience = std::min(patience, std::chrono::ceil<Clock::duration>(timeout));
    watchdog_.emplace(*this, options);
  }
  // Alone, MPI_Init would start a daemon, which is slow and wants ssh and a network.
  if (started_) {
    start_library();
  } else {
    const CpuAllowance mine = own_cpu_allowance();
    cores = share_of_cores(mine, {&mine, 1});
  }
  if (watchdog_) watchdog_->connect();
}

void World::Mpi::start_library() {
  // Until the handler is changed below, MPI ends the job on any error, with its own message.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  meet_host();
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (size > 1) failures_.emplace(MPI_COMM_WORLD);
}

void World::Mpi::meet_host() {
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &neighbours);
  MPI_Comm_rank(neighbours, &local_rank);
  MPI_Comm_size(neighbours, &local_size);
  const CpuAllowance mine = own_cpu_allowance();
  std::vector<CpuAllowance> all(local_size);
  MPI_Allgather(&mine, sizeof(mine), MPI_BYTE, all.data(), sizeof(mine), MPI_BYTE, neighbours);
  MPI_Comm_free(&neighbours);
  cores = share_of_cores(mine, all);
}

// Waits for the other ranks, one of which may yet fail and need an answer.
void World::Mpi::leave() {
  leaving_ = true;
  if (size == 1) return;
  const ActivityScope activity("ending");
  if (std::uncaught_exceptions() > 0) {
    settle(Failure("it ended on an error that was not handled"));
    return;
  }
  try {
    const std::byte sent{};
    std::vector<std::byte> received(size);
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int peer = 0; peer < size; ++peer) {
      sends.push_back({peer, &sent, 1});
      receives.push_back({peer, &received[peer], 1});
    }
    exchange(Tag::farewell, sends, receives);
  } catch (const std::exception& error) {
    settle(to_error(error));
  }
}

World::Mpi::~Mpi() {
  if (!started_) return;
  leave();
  if (watchdog_) watchdog_->retire();
  // The launcher kills all ranks as soon as one of them exits with an error.
  std::fflush(nullptr);
  if (!agreed) {
    MPI_Finalize();
  } else if (agreed->all_answered) {
    finalize_or_exit(3 * patience, agreed->error.code());
  } else if (agreed->speaker != rank) {
    std::this_thread::sleep_for(patience);
  }
}

}  // namespace lockstep::comm
