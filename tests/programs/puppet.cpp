// A GoogleTest binary whose cases come from the file "<program>.cases", so that one compiled
// program serves every test. Each line is a place and its steps: "Suite.case step step ...".
//
// Other places: @start and @main (before and after InitGoogleTest), @setup and @teardown (the
// global environment), @setup:Suite and @teardown:Suite, and @exit (after the last report).
//
// Steps:
//   fail, soft_fail, skip, crash, hang, death, exit=N, sleep=MS, flood=MB, print=TEXT ("+" is a space)
//   touch=FILE, await=FILE, daemon=FILE (leaves a child in a new session and writes its pid)
//   quiet, unreported (remove the printer, or the report writer), filter=FILTER (set the default)
//   fork (a child with the mark "child" runs on through GoogleTest, and is waited for)
//   close (descriptors 3 and up), run=COMMAND, record=VALUE (a property), again (all cases, in @exit)
//   locale (one that groups digits), overflow (for UBSan), claim (a fixed name under TempDir)
//   argument=WORD (exits with 2 unless that is the first), deaf (GoogleTest gets no argument)
//   lose=rights, lose=descriptors, lose=room (it can open no file, or write to none)
//   mark=NAME, unmark=NAME (remembered in this process; the mark "omit:CASE" hides that case)
// Conditions, which guard the rest of the line:
//   if=NAME, unless=NAME, first=N (this place's first N runs, over all processes), rank=N
//   coin=SEED (half of this place's runs), if_descriptors (one above 2 is open)
//
// Each case that runs appends "name pid devices" to "<program>.ledger".
#include <gtest/gtest.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <fstream>
#include <locale>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include "steps.h"

namespace {

using namespace puppet;

std::string program;
std::vector<std::string> arguments;
std::map<std::string, std::vector<std::string>> script;
std::set<std::string> marks;

std::string spaced(std::string text) {
  for (char& letter : text)
    if (letter == '+') letter = ' ';
  return text;
}

void print(const std::string& text) {
  puts(spaced(text).c_str());
  fflush(stdout);
}

void let_child_run_on() {
  const pid_t child = fork();
  if (child == 0) marks.insert("child");
  else waitpid(child, nullptr, 0);
}

std::string rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK"})
    if (getenv(name)) return getenv(name);
  return "0";
}

void flood(int megabytes) {
  const std::string block(1 << 20, 'x');
  while (megabytes--) fwrite(block.data(), 1, block.size(), stdout);
  fflush(stdout);
}

void die_in_new_process() {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_DEATH(abort(), "");
}

struct Grouping : std::numpunct<char> {
  char do_thousands_sep() const override { return ','; }
  std::string do_grouping() const override { return "\1"; }
};

void overflow(const std::string& place) {
  // UBSan reports each line once.
  static volatile int big = INT_MAX, sum;
  if (place.back() % 2) sum = big + 1;
  else sum = big + 2;
}

void claim_temporary_name() {
  const std::string path = testing::TempDir() + "puppet-" + std::to_string(getppid());
  ASSERT_EQ(mkdir(path.c_str(), 0700), 0);
  usleep(20000);
  rmdir(path.c_str());
}

void lose(const std::string& what) {
  const rlimit nothing = {0, 0};
  if (what == "rights") std::ignore = setuid(65534);
  else setrlimit(what == "room" ? RLIMIT_FSIZE : RLIMIT_NOFILE, &nothing);
}

bool toss(const std::string& place, long seed) {
  std::mt19937 coin(seed);
  coin.discard(count_run(program, place));
  return coin() % 2;
}

void perform(const std::string& place) {
  for (const std::string& step : script[place]) {
    const std::string verb = step.substr(0, step.find('='));
    const std::string value = verb == step ? "" : step.substr(verb.size() + 1);
    if (verb == "if" && !marks.count(value)) return;
    if (verb == "unless" && marks.count(value)) return;
    if (verb == "first" && count_run(program, place) > std::stol(value)) return;
    if (verb == "rank" && rank() != value) return;
    if (verb == "coin" && !toss(place, std::stol(value))) return;
    if (verb == "if_descriptors" && !has_extra_descriptor()) return;
    if (verb == "mark") marks.insert(value);
    if (verb == "unmark") marks.erase(value);
    if (verb == "fail") FAIL() << place << " was told to fail";
    if (verb == "soft_fail") ADD_FAILURE() << place << " was told to fail";
    if (verb == "skip") GTEST_SKIP() << place << " was told to skip";
    if (verb == "crash") raise(SIGSEGV);
    if (verb == "exit") _exit(std::stoi(value));
    if (verb == "sleep") usleep(std::stol(value) * 1000);
    if (verb == "print") print(value);
    if (verb == "flood") flood(std::stoi(value));
    if (verb == "filter") testing::GTEST_FLAG(filter) = value;
    if (verb == "death") die_in_new_process();
    if (verb == "fork") let_child_run_on();
    if (verb == "close") closefrom(3);
    if (verb == "run") std::ignore = system(spaced(value).c_str());
    if (verb == "record") testing::Test::RecordProperty("recorded", value);
    if (verb == "again") std::ignore = RUN_ALL_TESTS();
    if (verb == "locale") std::locale::global(std::locale(std::locale::classic(), new Grouping));
    if (verb == "overflow") overflow(place);
    if (verb == "claim") claim_temporary_name();
    if (verb == "argument" && (arguments.empty() || arguments[0] != value)) exit(2);
    if (verb == "deaf") marks.insert(verb);
    if (verb == "lose") lose(value);
    if (verb == "daemon") leave_daemon(value);
    if (verb == "touch") append(value, std::to_string(getpid()) + "\n");
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    if (verb == "quiet") delete listeners.Release(listeners.default_result_printer());
    if (verb == "unreported") delete listeners.Release(listeners.default_xml_generator());
    while (verb == "await" && access(value.c_str(), F_OK)) usleep(5000);
    while (verb == "hang") pause();
  }
}

std::string current_suite() {
  return testing::UnitTest::GetInstance()->current_test_suite()->name();
}

class Case : public testing::Test {
 public:
  explicit Case(std::string name) : name_(std::move(name)) {}
  static void SetUpTestSuite() { perform("@setup:" + current_suite()); }
  static void TearDownTestSuite() { perform("@teardown:" + current_suite()); }
  void TestBody() override {
    note_in_ledger(program, name_);
    perform(name_);
  }

 private:
  std::string name_;
};

class World : public testing::Environment {
  void SetUp() override { perform("@setup"); }
  void TearDown() override { perform("@teardown"); }
};

}  // namespace

int main(int argc, char** argv) {
  program = argv[0];
  arguments.assign(argv + 1, argv + argc);
  std::vector<std::string> cases;
  std::ifstream file(program + ".cases");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string place;
    if (!(words >> place)) continue;
    if (place[0] != '@') cases.push_back(place);
    for (std::string step; words >> step;) script[place].push_back(step);
  }
  file.close();
  perform("@start");
  if (marks.count("deaf")) argc = 1;
  testing::InitGoogleTest(&argc, argv);
  perform("@main");
  testing::AddGlobalTestEnvironment(new World);
  for (const std::string& name : cases) {
    if (marks.count("omit:" + name)) continue;
    const size_t dot = name.find('.');
    testing::RegisterTest(name.substr(0, dot).c_str(), name.substr(dot + 1).c_str(), nullptr,
                          nullptr, __FILE__, __LINE__, [=]() -> Case* { return new Case(name); });
  }
  const int code = RUN_ALL_TESTS();
  if (!testing::GTEST_FLAG(list_tests)) perform("@exit");
  return code;
}
