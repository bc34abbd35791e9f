# lockstep_library(<target> <package> <header> <folder> <library>...)
#
# For libraries whose packages bring no CMake files, as Debian's single modules of OpenCV do not.
# <header> is looked for in the usual places and in their <folder>.
function(lockstep_library target package header folder)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  find_path(${target}_INCLUDE_DIR ${header} PATH_SUFFIXES ${folder})
  set(found "${${target}_INCLUDE_DIR}")
  target_include_directories(${target} INTERFACE "${found}")
  foreach(name IN LISTS ARGN)
    find_library(${name}_LIBRARY ${name})
    list(APPEND found "${${name}_LIBRARY}")
    target_link_libraries(${target} INTERFACE "${${name}_LIBRARY}")
  endforeach()
  if(found MATCHES "-NOTFOUND")
    message(FATAL_ERROR "${target} was not found. Install ${package}, or set CMAKE_PREFIX_PATH.")
  endif()
endfunction()

lockstep_library(OpenCV libopencv-imgproc-dev opencv2/imgproc.hpp opencv4 opencv_imgproc opencv_core)
lockstep_library(Clipper libpolyclipping-dev clipper.hpp polyclipping polyclipping)

# From version 22 protobuf needs Abseil, which only its own package file knows. Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)
if(NOT TARGET ONNX::onnx_proto)  # Its older releases have no namespace.
  set_target_properties(onnx_proto PROPERTIES IMPORTED_GLOBAL ON)
  add_library(ONNX::onnx_proto ALIAS onnx_proto)
endif()
