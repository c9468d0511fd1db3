// A test without a framework. With -DLIBRARY it is the shared library that it may call.
#ifdef LIBRARY
int answer(void) { return 0; }
#else
int answer(void) __attribute__((weak));
int main(void) { return answer ? answer() : 0; }
#endif
