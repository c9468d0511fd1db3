// scan-tool 1 2 3 prints "1 3 6".
#include <iostream>
#include <string>

#include "scan.h"

int main(int argc, char** argv) {
  std::vector<long> values;
  for (int index = 1; index < argc; ++index) values.push_back(std::stol(argv[index]));
  const char* separator = "";
  for (long total : inclusive_scan(values)) {
    std::cout << separator << total;
    separator = " ";
  }
  std::cout << '\n';
}
