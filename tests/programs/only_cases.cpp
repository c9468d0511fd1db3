// A case of the framework whose HEADER is given, without the framework itself.
#include HEADER

TEST_CASE("a") {}

int main() {}
