# The list of the CPU's matmul kernels, made from the names of the files in kernels/formats/. The
# file NAME.c defines qm_NAME for each instruction set.

set(QMILL_SAMPLE_SEED "" CACHE STRING "For tests: a number that picks some of the CPU's formats")
set(QMILL_SAMPLED_SETS . CACHE STRING "A pattern for the instruction sets that the seed applies to")
mark_as_advanced(QMILL_SAMPLE_SEED QMILL_SAMPLED_SETS)

# Four seeds in a row cover every format. Q4_K always stays, since tests name its kernels.
function(qmill_sample_formats result)
  math(EXPR turn "${QMILL_SAMPLE_SEED} % 4")
  set(index 0)
  foreach(source ${ARGN})
    if(index EQUAL turn OR source MATCHES "/q4_k[.]c$")
      list(APPEND sample ${source})
    endif()
    math(EXPR index "(${index} + 1) % 4")
  endforeach()
  set(${result} ${sample} PARENT_SCOPE)
endfunction()

# Sets `result` to the formats' sources, and the source of their list.
function(qmill_list_cpu_formats isa result)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/formats/*.c)
  if(NOT QMILL_SAMPLE_SEED STREQUAL "" AND isa MATCHES ${QMILL_SAMPLED_SETS})
    qmill_sample_formats(sources ${sources})
  endif()
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    string(APPEND declarations "extern const qm_matmul_code FOR_THIS_ISA(qm_${name});\n")
    string(APPEND addresses "    &FOR_THIS_ISA(qm_${name}),\n")
  endforeach()
  set(list_source ${PROJECT_BINARY_DIR}/generated/formats_${isa}.c)
  file(GENERATE OUTPUT ${list_source} CONTENT
"/* Written by cmake/cpu_formats.cmake. */
#include \"backend/cpu/kernels/set.h\"

${declarations}
const qm_matmul_code *const FOR_THIS_ISA(qm_matmuls)[] = {
${addresses}    NULL,
};
")
  set(${result} ${sources} ${list_source} PARENT_SCOPE)
endfunction()
