// An MPI GoogleTest binary in which one rank misbehaves: the one in VICTIM (default 1).
//
// Only rank 0 has GoogleTest's printer. More variables:
//   NO_REPORT  the other ranks also drop the writer of --gtest_output, as many MPI suites do
//   PIDS       a file to which each rank, and each child that it leaves, appends its pid
//   EARLY      before MPI_Init, ranks "hang" or "exit"
//   GLOBAL     the victim's global set-up does "fail"; everybody's does "skip"
//   SUITE      the victim's suite set-up fails
//   FORGIVE    main returns 0 whatever happened
//   LATE       the victim exits with this code after its last case
#include <fcntl.h>
#include <gtest/gtest.h>
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

#include <string>

namespace {

int rank;

std::string variable(const char* name) { return getenv(name) ? getenv(name) : ""; }
bool is_victim() { return rank == (getenv("VICTIM") ? atoi(getenv("VICTIM")) : 1); }

void note(pid_t pid) {
  if (!getenv("PIDS")) return;
  const int file = open(getenv("PIDS"), O_WRONLY | O_CREAT | O_APPEND, 0644);
  dprintf(file, "%d\n", pid);
  close(file);
}

void leave_daemon() {
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    signal(SIGTERM, SIG_IGN);
    execlp("sleep", "sleep", "600", nullptr);
  }
  note(child);
}

void hang() {
  signal(SIGTERM, SIG_IGN);
  leave_daemon();
  note(getpid());
  for (;;) pause();
}

// MPI_Barrier spins, and would take every core until the launch is ended.
void sleeping_barrier() {
  MPI_Request request;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; !done; usleep(10000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

TEST(Good, first) { MPI_Barrier(MPI_COMM_WORLD); }
TEST(Good, second) { MPI_Barrier(MPI_COMM_WORLD); }
TEST(Good, third) {}
TEST(Good, fourth) {}
TEST(Skip, everywhere) { GTEST_SKIP() << "no such device"; }
TEST(Skip, victim) {
  if (is_victim()) GTEST_SKIP();
}
TEST(Odd, death) {
  testing::GTEST_FLAG(death_test_style) = "fast";
  EXPECT_EXIT(_exit(3), testing::ExitedWithCode(3), "");
}
TEST(Odd, daemon) {
  if (is_victim()) leave_daemon();
}
TEST(Bad, expect) { EXPECT_FALSE(is_victim()) << "wrong sum"; }
TEST(Bad, deadlock) {
  ASSERT_FALSE(is_victim()) << "no communicator";
  sleeping_barrier();
}
TEST(Bad, crash) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (is_victim()) raise(SIGSEGV);
  sleeping_barrier();
}
TEST(Bad, killed) {
  if (is_victim()) raise(SIGKILL);
  sleeping_barrier();
}
TEST(Bad, exit) {
  MPI_Finalize();
  _exit(0);
}
TEST(Bad, hang) { hang(); }

class Prepared : public testing::Test {
 public:
  static void SetUpTestSuite() { ASSERT_FALSE(getenv("SUITE") && is_victim()) << "no stream"; }
};
TEST_F(Prepared, only) {}

class World : public testing::Environment {
  void SetUp() override {
    if (variable("GLOBAL") == "skip") GTEST_SKIP() << "no fabric";
    if (variable("GLOBAL") == "fail" && is_victim()) FAIL() << "no driver";
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (variable("EARLY") == "hang") hang();
  if (variable("EARLY") == "exit") return 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  testing::InitGoogleTest(&argc, argv);
  testing::AddGlobalTestEnvironment(new World);
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (rank != 0) delete listeners.Release(listeners.default_result_printer());
  if (rank != 0 && getenv("NO_REPORT")) delete listeners.Release(listeners.default_xml_generator());
  const int code = RUN_ALL_TESTS();
  MPI_Finalize();
  if (getenv("LATE") && is_victim()) return atoi(getenv("LATE"));
  return getenv("FORGIVE") ? 0 : code;
}
