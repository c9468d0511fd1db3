# An entry that is not available in this configuration fails a run, but is left out of a listing.
# This gives it a command, so that it is listed.

cmake_policy(PUSH)
cmake_policy(VERSION 3.18)

function(add_test)
  if("${ARGV1}" STREQUAL "NOT_AVAILABLE")
    _add_test("${ARGV0}" /usr/bin/env NOT_AVAILABLE)
    return()
  endif()
  math(EXPR last "${ARGC} - 1")
  set(arguments "")
  foreach(index RANGE ${last})
    string(APPEND arguments " \"\${ARGV${index}}\"")
  endforeach()
  cmake_language(EVAL CODE "_add_test(${arguments})")
endfunction()

cmake_policy(POP)
