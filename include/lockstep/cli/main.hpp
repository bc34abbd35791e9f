#pragma once

namespace lockstep::cli {

/// The whole command line of `lockstep`, with the tasks and backbones that are registered by then.
/// It starts and ends MPI, so call it once. Returns the exit code.
int main(int argc, char** argv);

}  // namespace lockstep::cli
