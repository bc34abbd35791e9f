# The image and pickle tests encode their own input.
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(io_test PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF WebP ZLIB::ZLIB)

# For tests/peers/test_weight_files.py.
add_executable(weights_probe peers/probes/weights_probe.cpp)
target_link_libraries(weights_probe PRIVATE lockstep::io)
