# A program with Lockstep's whole command line, and an op, a loss, a backbone and a task of its own.
# docs/extending.md explains it.
cmake_minimum_required(VERSION 3.22)
project(Brier LANGUAGES CXX)

find_package(Lockstep 0.1 REQUIRED)
lockstep_add_program(brier SOURCES main.cpp KERNELS squared_error.cpp)
