# Gives qmill::qmill and qmill::qmill-model, and the same with -static.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/qmill-targets.cmake)
