// Prints "done". With the argument "leak" it first loses memory, and with "crash" it crashes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char* volatile kept;

void write_through_null(void) { *kept = 1; }

int main(int argc, char** argv) {
  const char* wish = argc > 1 ? argv[1] : "";
  if (!strcmp(wish, "crash")) write_through_null();
  for (int turn = 0; !strcmp(wish, "leak") && turn < 10; ++turn) kept = malloc(100);
  puts("done");
  return 0;
}
