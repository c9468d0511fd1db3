// An MPI GoogleTest binary that says where it runs: each rank appends "node devices pid" to the
// file in PLACES. Placed.wait lasts until "<PLACES>.gate" exists.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <mpi.h>
#include <unistd.h>

#include <string>

namespace {

int rank, size;

const char* variable(const char* name) { return getenv(name) && *getenv(name) ? getenv(name) : "-"; }

TEST(Placed, meet) { MPI_Barrier(MPI_COMM_WORLD); }
TEST(Placed, last_fails) { EXPECT_NE(rank, size - 1); }
TEST(Placed, wait) {
  const std::string gate = std::string(variable("PLACES")) + ".gate";
  while (access(gate.c_str(), F_OK) != 0) usleep(20000);
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  testing::InitGoogleTest(&argc, argv);
  const int places = open(variable("PLACES"), O_WRONLY | O_CREAT | O_APPEND, 0644);
  dprintf(places, "%s %s %d\n", variable("SLURMD_NODENAME"), variable("ROCR_VISIBLE_DEVICES"),
          getpid());
  const int code = RUN_ALL_TESTS();
  MPI_Finalize();
  return code;
}
