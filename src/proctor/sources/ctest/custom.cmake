# Run by `ctest -S` in the top folder of a tree, to learn what its CTestCustom files set.

execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "${_proctor_scratch}/initial-environment")
foreach(_proctor_file IN LISTS _proctor_files)
  include("${_proctor_file}")
endforeach()
execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "${_proctor_scratch}/environment")

string(ASCII 30 _proctor_separator)
foreach(_proctor_list PRE_TEST POST_TEST TESTS_IGNORE PRE_MEMCHECK POST_MEMCHECK MEMCHECK_IGNORE)
  file(WRITE "${_proctor_scratch}/${_proctor_list}" "")
  foreach(_proctor_item IN LISTS CTEST_CUSTOM_${_proctor_list})
    file(APPEND "${_proctor_scratch}/${_proctor_list}" "${_proctor_item}${_proctor_separator}")
  endforeach()
endforeach()

# Otherwise an old ctest goes on to run a dashboard.
set(CTEST_RUN_CURRENT_SCRIPT OFF)
