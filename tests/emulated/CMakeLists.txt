# `qmill check` alone, over the core library alone, so that a cross build needs no other libraries.
# With VNNI_MODEL, the VNNI and AMX kernels are compiled over models, and run on any AVX2 machine.
cmake_minimum_required(VERSION 3.21)
project(qmill-emulated C)

option(VNNI_MODEL "Model AVX-VNNI, AVX-512 and AMX" OFF)
set(QMILL_HEXAGON OFF)
set(QMILL_COMPILER OFF)
set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
add_subdirectory(${root} qmill EXCLUDE_FROM_ALL)
target_compile_options(qmill-core PRIVATE -Og) # only the kernels are under test

file(GLOB sweep_sources ${root}/src/cli/check/*.c)
add_executable(check check_main.c ${sweep_sources} ${root}/src/cli/args.c ${root}/src/cli/console.c
                     ${root}/src/cli/files.c ${root}/src/cli/machine_report.c
                     ${root}/src/model/quantize/model_files.c)
target_include_directories(check PRIVATE ${root}/src)
target_compile_definitions(check PRIVATE _GNU_SOURCE)
target_compile_options(check PRIVATE -O2 -ffp-contract=off)
target_link_libraries(check PRIVATE qmill-static)
target_link_options(check PRIVATE -static)

if(VNNI_MODEL)
  target_sources(check PRIVATE vnni_features.c)
  target_compile_options(qmill-portable PRIVATE -O1 -DQM_ROLLED_LOOPS) # linked, and never run
  foreach(isa avx_vnni avx512_vnni amx)
    if(NOT TARGET qmill-${isa})
      continue()
    endif()
    get_target_property(options qmill-${isa} COMPILE_OPTIONS)
    list(FILTER options EXCLUDE REGEX "^-m(avx512|avxvnni|amx)")
    list(APPEND options -O1 -Wno-psabi -DQM_ROLLED_LOOPS -include${CMAKE_CURRENT_SOURCE_DIR}/vnni_model.h)
    set_target_properties(qmill-${isa} PROPERTIES COMPILE_OPTIONS "${options}")
  endforeach()
  get_target_property(definitions qmill-amx COMPILE_DEFINITIONS)
  list(TRANSFORM definitions REPLACE "backend/.*/amx.h" ${CMAKE_CURRENT_SOURCE_DIR}/amx_model.h)
  set_target_properties(qmill-amx PROPERTIES COMPILE_DEFINITIONS "${definitions}")
endif()
