# The libraries that the parts link. The installed package runs this file too, since the parts are
# static; whoever includes it defines lockstep_find, which takes the arguments of find_package.

set(lockstep_missing "")
set(lockstep_missing_packages "")

# lockstep_package(<Debian's package> <argument of find_package>...)
macro(lockstep_package package name)
  lockstep_find(${name} ${ARGN})
  if(NOT ${name}_FOUND)
    list(APPEND lockstep_missing ${name})
    list(APPEND lockstep_missing_packages ${package})
  endif()
endmacro()

# lockstep_library(<target> <package> <header> <folder> <library>...)
#
# For libraries whose packages bring no CMake files, as Debian's single modules of OpenCV do not.
# <header> is looked for in the usual places and in their <folder>.
function(lockstep_library target package header folder)
  add_library(${target} INTERFACE IMPORTED)
  find_path(${target}_INCLUDE_DIR ${header} PATH_SUFFIXES ${folder})
  set(found "${${target}_INCLUDE_DIR}")
  target_include_directories(${target} INTERFACE "${found}")
  foreach(name IN LISTS ARGN)
    find_library(${name}_LIBRARY ${name})
    list(APPEND found "${${name}_LIBRARY}")
    target_link_libraries(${target} INTERFACE "${${name}_LIBRARY}")
  endforeach()
  if(found MATCHES "-NOTFOUND")
    set(lockstep_missing ${lockstep_missing} ${target} PARENT_SCOPE)
    set(lockstep_missing_packages ${lockstep_missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

lockstep_package(libc6-dev Threads)
lockstep_package(g++ OpenMP COMPONENTS CXX)
lockstep_package(libopenmpi-dev MPI COMPONENTS C)
set(HDF5_PREFER_PARALLEL OFF)
lockstep_package(libhdf5-dev HDF5 COMPONENTS C)
lockstep_package(libicu-dev ICU COMPONENTS uc)
lockstep_package(libfmt-dev fmt)
lockstep_package(nlohmann-json3-dev nlohmann_json)
lockstep_package(libpugixml-dev pugixml)
lockstep_package(libjpeg-dev JPEG)
lockstep_package(libpng-dev PNG)
lockstep_package(libtiff-dev TIFF)
lockstep_package(libarchive-dev LibArchive)
lockstep_package(zlib1g-dev ZLIB)
lockstep_package(libc6-dev Iconv)
lockstep_package(libcurl4-openssl-dev CURL)
lockstep_package(libssl-dev OpenSSL)
lockstep_package(libboost-program-options-dev Boost CONFIG COMPONENTS program_options)
lockstep_package(libyaml-cpp-dev yaml-cpp)

# From version 22 protobuf needs Abseil, which only its own package file knows. Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  lockstep_package(libprotobuf-dev Protobuf)
endif()
lockstep_package(libonnx-dev ONNX)
if(LOCKSTEP_PYTHON)
  lockstep_package(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module)
endif()

# Not by its CMake package: Debian's asks for OpenCL, which the CPU engine does not need.
lockstep_library(oneDNN libdnnl-dev oneapi/dnnl/dnnl.hpp "" dnnl)
lockstep_library(xxHash libxxhash-dev xxhash.h "" xxhash)
lockstep_library(WebP libwebp-dev webp/demux.h "" webpdemux webp)
lockstep_library(OpenCV libopencv-imgproc-dev opencv2/imgproc.hpp opencv4 opencv_imgproc opencv_core)
lockstep_library(FFmpeg "libavformat-dev libswscale-dev" libavformat/avformat.h ffmpeg
                 avformat swscale)
# It is loaded for the first video and not linked, so a program only remembers its folder.
get_filename_component(FFmpeg_FOLDER "${avformat_LIBRARY}" DIRECTORY)
set_target_properties(FFmpeg PROPERTIES INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}"
                                        INTERFACE_LINK_DIRECTORIES "${FFmpeg_FOLDER}")
lockstep_library(Pango libpango1.0-dev pango/pangoft2.h pango-1.0 pangoft2-1.0 pango-1.0)
# What Pango's headers include. GLib keeps one of its own beside its libraries.
lockstep_library(GLib libglib2.0-dev glib.h glib-2.0 gobject-2.0 glib-2.0)
cmake_path(GET glib-2.0_LIBRARY PARENT_PATH glib_folder)
lockstep_library(HarfBuzz libharfbuzz-dev hb.h harfbuzz)
lockstep_library(FreeType libfreetype-dev ft2build.h freetype2)
lockstep_library(Fontconfig libfontconfig-dev fontconfig/fontconfig.h "")
target_include_directories(GLib INTERFACE "${glib_folder}/glib-2.0/include")
target_link_libraries(Pango INTERFACE GLib HarfBuzz FreeType Fontconfig)
if(NOT LOCKSTEP_CLIPPER_SOURCE)
  lockstep_library(Clipper libpolyclipping-dev clipper.hpp polyclipping polyclipping)
endif()

if(lockstep_missing)
  list(JOIN lockstep_missing ", " lockstep_missing)
  list(JOIN lockstep_missing_packages " " lockstep_missing_packages)
  message(FATAL_ERROR "Lockstep needs ${lockstep_missing}. On Debian or Ubuntu, run:\n"
                      "  sudo apt install ${lockstep_missing_packages}\n"
                      "For libraries in other places, set CMAKE_PREFIX_PATH, or for Clipper's "
                      "sources LOCKSTEP_CLIPPER_SOURCE. See docs/install.md.")
endif()

if(NOT TARGET yaml-cpp::yaml-cpp)  # Before 0.8.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
if(NOT TARGET ONNX::onnx_proto)  # Its older releases have no namespace.
  add_library(ONNX::onnx_proto ALIAS onnx_proto)
endif()
