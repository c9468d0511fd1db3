# Read by `ctest --preset` in place of the preset's tree, to learn what ctest has made of the preset.

file(WRITE "${_proctor_scratch}/configuration" "${CTEST_CONFIGURATION_TYPE}")
file(READ /proc/self/environ initial HEX)
file(WRITE "${_proctor_scratch}/initial-environment" "${initial}")
execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "${_proctor_scratch}/environment")
