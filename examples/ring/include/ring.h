#pragma once

#include <mpi.h>

#include <cstddef>
#include <vector>

namespace ring {

enum class Operation { sum, product, min, max };

struct Chunk {
  std::size_t begin;
  std::size_t size;
};

// Part `index` of `count` elements, cut into `parts` whose sizes differ by at most one.
Chunk chunk(std::size_t count, int parts, int index);

// Combines `values` element by element over all ranks, and leaves the result on each of them.
// Throws std::invalid_argument on every rank if their lengths differ.
void all_reduce(std::vector<double>& values, Operation operation, MPI_Comm comm);

}  // namespace ring
