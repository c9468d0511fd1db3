# Installed as share/scan/tests/CTestTestfile.cmake. A tier is a label.

# The preflight test: its output is shown, and its failure ends the run.
add_test(scan-pytest-config sh -c "echo \"prefix: $SCAN_INSTALL_DIR\" && command -v scan-tool")
set_tests_properties(scan-pytest-config PROPERTIES FIXTURES_SETUP installed)

add_test(scan-tool-sums scan-tool 1 2 3)
set_tests_properties(scan-tool-sums PROPERTIES
  PASS_REGULAR_EXPRESSION "^1 3 6\n$" LABELS "quick;standard;comprehensive;full")

add_test(scan-test_quick_suite ./scan-test "--gtest_filter=Smoke.*")
set_tests_properties(scan-test_quick_suite PROPERTIES LABELS quick)

add_test(scan-test_standard_suite ./scan-test "--gtest_filter=Smoke.*:Small/*")
set_tests_properties(scan-test_standard_suite PROPERTIES LABELS standard)

add_test(scan-test_comprehensive_suite ./scan-test "--gtest_filter=*-Huge/*")
set_tests_properties(scan-test_comprehensive_suite PROPERTIES LABELS comprehensive)

add_test(scan-test_full_suite ./scan-test)
set_tests_properties(scan-test_full_suite PROPERTIES LABELS full)

# With AMDGPU_FAMILIES=gfx1151, this runs in place of the entry above.
add_test(scan-test_full_gfx115X_suite ./scan-test "--gtest_filter=*-Huge/*")
set_tests_properties(scan-test_full_gfx115X_suite PROPERTIES LABELS "full;ex_gpu_gfx115X")

set_tests_properties(
  scan-tool-sums scan-test_quick_suite scan-test_standard_suite scan-test_comprehensive_suite
  scan-test_full_suite scan-test_full_gfx115X_suite
  PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 300)
