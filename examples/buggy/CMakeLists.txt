# The example of docs/getting-started.md. Some of its tests fail on purpose.
cmake_minimum_required(VERSION 3.20)
project(buggy CXX)

find_package(GTest REQUIRED)
include(GoogleTest)
enable_testing()

add_executable(pool_test pool_test.cpp)
target_link_libraries(pool_test GTest::gtest_main)
# Failures name the source file without its folder, so they read alike on every machine.
target_compile_options(pool_test PRIVATE -fmacro-prefix-map=${CMAKE_SOURCE_DIR}/=)
gtest_discover_tests(pool_test)
