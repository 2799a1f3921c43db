cmake_minimum_required(VERSION 3.21)

file(STRINGS include/qmill/status.h version_line REGEX "define QM_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(qmill VERSION ${version} LANGUAGES C)

option(QMILL_TOOLS "Build libqmill-model and the qmill command" ${PROJECT_IS_TOP_LEVEL})
option(QMILL_TESTS "Build the tests and the examples" OFF)
option(QMILL_WERROR "Make warnings errors" OFF)
set(QMILL_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/settings.cmake)
include(cmake/core.cmake)
if(QMILL_TOOLS)
  include(cmake/tools.cmake)
endif()
if(QMILL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
