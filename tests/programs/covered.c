// Built twice: with LIBRARY it is a shared library, and without, a program that calls the
// library's function named by its argument. "rank" picks one by the MPI rank.
#ifdef LIBRARY

int left(void) { return 0; }
int right(void) { return 0; }
int never(void) { return 1; }

#else

#include <signal.h>
#include <stdlib.h>
#include <string.h>

int left(void), right(void);

int main(int argc, char** argv) {
  const char* choice = argv[argc - 1];
  if (!strcmp(choice, "rank")) choice = atoi(getenv("OMPI_COMM_WORLD_RANK")) ? "right" : "left";
  if (!strcmp(choice, "killed")) raise(SIGKILL);
  return strcmp(choice, "left") ? right() : left();
}

#endif
