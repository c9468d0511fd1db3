#include "ring.h"

#include <algorithm>
#include <stdexcept>

namespace ring {
namespace {

double combine(Operation operation, double left, double right) {
  switch (operation) {
    case Operation::sum: return left + right;
    case Operation::product: return left * right;
    case Operation::min: return std::min(left, right);
    case Operation::max: return std::max(left, right);
  }
  throw std::invalid_argument("unknown operation");
}

void require_equal_lengths(std::size_t count, MPI_Comm comm) {
  long bounds[] = {static_cast<long>(count), -static_cast<long>(count)};
  MPI_Allreduce(MPI_IN_PLACE, bounds, 2, MPI_LONG, MPI_MAX, comm);
  if (bounds[0] != -bounds[1]) throw std::invalid_argument("ranks passed different lengths");
}

}  // namespace

Chunk chunk(std::size_t count, int parts, int index) {
  const std::size_t position = index, base = count / parts, spare = count % parts;
  return {position * base + std::min(position, spare), base + (position < spare ? 1 : 0)};
}

void all_reduce(std::vector<double>& values, Operation operation, MPI_Comm comm) {
  int rank, ranks;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  if (ranks == 1) return;
  require_equal_lengths(values.size(), comm);

  const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
  const auto behind = [&](int steps) {
    return chunk(values.size(), ranks, (rank + 2 * ranks - steps) % ranks);
  };
  std::vector<double> received(chunk(values.size(), ranks, 0).size);

  // Each chunk goes round twice: first it gathers every rank's part, then it hands out the result.
  for (int step = 0; step < 2 * (ranks - 1); ++step) {
    const Chunk out = behind(step), in = behind(step + 1);
    MPI_Sendrecv(values.data() + out.begin, out.size, MPI_DOUBLE, next, 0, received.data(), in.size,
                 MPI_DOUBLE, previous, 0, comm, MPI_STATUS_IGNORE);
    const bool gathering = step < ranks - 1;
    for (std::size_t i = 0; i < in.size; ++i) {
      double& value = values[in.begin + i];
      value = gathering ? combine(operation, value, received[i]) : received[i];
    }
  }
}

}  // namespace ring
