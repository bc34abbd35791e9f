# A project that uses the installed library. tests/cli/package.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)

find_package(Lockstep 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE lockstep::run)
