cmake_minimum_required(VERSION 3.20)
project(ring CXX)

set(CMAKE_CXX_STANDARD 17)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED)
find_package(GTest REQUIRED)

add_library(ring SHARED src/ring.cpp)
target_include_directories(ring PUBLIC include)
target_link_libraries(ring PUBLIC MPI::MPI_CXX)

add_subdirectory(test)
