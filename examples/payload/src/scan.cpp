#include "scan.h"

std::vector<long> inclusive_scan(std::vector<long> values) {
  for (std::size_t stride = 1; stride < values.size(); stride *= 2)
    for (std::size_t index = values.size() - 1; index >= stride; --index)
      values[index] += values[index - stride];
  return values;
}
