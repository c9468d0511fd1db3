#pragma once

#include <vector>

// Running totals, by the doubling steps that a GPU would take.
std::vector<long> inclusive_scan(std::vector<long> values);
