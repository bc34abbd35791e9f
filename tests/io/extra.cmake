# The image tests encode their own input.
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
target_link_libraries(io_test PRIVATE JPEG::JPEG PNG::PNG)
