#include "ring.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace {

int rank, ranks;

// Small whole numbers, so that the order of additions cannot change the result.
std::vector<double> values_of_this_rank(std::size_t count) {
  std::vector<double> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = (i * 7 + rank * 3) % 11 - 5.0;
  return values;
}

void expect_same_as_mpi(std::size_t count, ring::Operation operation, MPI_Op reference) {
  std::vector<double> actual = values_of_this_rank(count), expected = actual;
  MPI_Allreduce(MPI_IN_PLACE, expected.data(), count, MPI_DOUBLE, reference, MPI_COMM_WORLD);
  ring::all_reduce(actual, operation, MPI_COMM_WORLD);
  EXPECT_EQ(actual, expected);
}

TEST(Chunk, PartsFollowEachOtherToTheEnd) {
  std::size_t end = 0;
  for (int index = 0; index < 4; ++index) {
    const ring::Chunk part = ring::chunk(10, 4, index);
    EXPECT_EQ(part.begin, end);
    end += part.size;
  }
  EXPECT_EQ(end, 10u);
}

TEST(AllReduce, Sum) { expect_same_as_mpi(1001, ring::Operation::sum, MPI_SUM); }
TEST(AllReduce, Product) { expect_same_as_mpi(64, ring::Operation::product, MPI_PROD); }
TEST(AllReduce, Min) { expect_same_as_mpi(64, ring::Operation::min, MPI_MIN); }
TEST(AllReduce, Max) { expect_same_as_mpi(64, ring::Operation::max, MPI_MAX); }
TEST(AllReduce, FewerElementsThanRanks) { expect_same_as_mpi(1, ring::Operation::sum, MPI_SUM); }

TEST(AllReduce, RefusesDifferentLengths) {
  if (ranks == 1) GTEST_SKIP() << "needs two ranks";
  std::vector<double> values(rank + 1);
  EXPECT_THROW(ring::all_reduce(values, ring::Operation::sum, MPI_COMM_WORLD),
               std::invalid_argument);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  testing::InitGoogleTest(&argc, argv);
  // Only rank 0 prints. proctor still names the rank and the case of any failure.
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (rank != 0) delete listeners.Release(listeners.default_result_printer());
  const int code = RUN_ALL_TESTS();
  MPI_Finalize();
  return code;
}
