// An MPI GoogleTest binary that does nothing, not even list its cases, on one rank.
#include <gtest/gtest.h>
#include <mpi.h>

TEST(Pair, first) {}
TEST(Pair, second) {}

int main(int argc, char** argv) {
  int size, code = 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > 1) {
    testing::InitGoogleTest(&argc, argv);
    code = RUN_ALL_TESTS();
  }
  MPI_Finalize();
  return code;
}
