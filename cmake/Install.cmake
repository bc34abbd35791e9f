# What `cmake --install` installs and CPack packs, as two components: `program` and `dev`.

set(share "${CMAKE_INSTALL_DATADIR}/lockstep")
install(TARGETS lockstep COMPONENT program)
install(DIRECTORY inputs jobs DESTINATION "${share}" USE_SOURCE_PERMISSIONS COMPONENT program
        PATTERN quickstart.sh EXCLUDE)  # It builds the checkout.
install(DIRECTORY docs examples DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/lockstep"
        COMPONENT program PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/lockstep" COMPONENT program)
install(FILES packaging/completion.bash RENAME lockstep COMPONENT program
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Lockstep")
set(generated "${PROJECT_BINARY_DIR}/package")
include(CMakePackageConfigHelpers)
file(RELATIVE_PATH recipes_from_package "${CMAKE_INSTALL_FULL_LIBDIR}/cmake/Lockstep"
     "${CMAKE_INSTALL_FULL_DATADIR}/lockstep/inputs")
configure_file(cmake/LockstepConfig.cmake.in "${generated}/LockstepConfig.cmake" @ONLY)
write_basic_package_version_file("${generated}/LockstepConfigVersion.cmake"
                                 COMPATIBILITY SameMajorVersion)
install(DIRECTORY include/lockstep TYPE INCLUDE COMPONENT dev)
install(EXPORT Lockstep NAMESPACE lockstep:: FILE LockstepTargets.cmake
        DESTINATION "${package_dir}" COMPONENT dev)
install(FILES "${generated}/LockstepConfig.cmake" "${generated}/LockstepConfigVersion.cmake"
              cmake/Libraries.cmake DESTINATION "${package_dir}" COMPONENT dev)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT Lockstep)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME lockstep)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The program, with its recipes, job scripts and manual.")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS "openmpi-bin, ca-certificates")
# FFmpeg is not linked, so its packages, which are named for their versions, are not found for us.
foreach(name avformat swscale)
  file(REAL_PATH "${${name}_LIBRARY}" library)
  string(REGEX REPLACE ".*\\.so\\.([0-9]+).*" "\\1" major "${library}")
  string(APPEND CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS ", lib${name}${major}")
endforeach()
set(CPACK_DEBIAN_PROGRAM_PACKAGE_RECOMMENDS "fonts-noto-core, fonts-noto-cjk")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS "dataset-fashion-mnist, bash-completion")

file(STRINGS packaging/debian-libraries.txt libraries REGEX "^[^#]")
list(JOIN libraries ", " CPACK_DEBIAN_DEV_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_DEV_PACKAGE_NAME lockstep-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The static libraries, their headers and the CMake package.")
include(CPack)
