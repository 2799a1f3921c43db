# The list of architectures, made from the names of the files in src/model/arch/. The file NAME.c
# defines qm_arch_NAME.

function(qmill_list_architectures target)
  file(GLOB descriptions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/model/arch/*.c)
  foreach(description ${descriptions})
    get_filename_component(name ${description} NAME_WE)
    string(APPEND declarations "extern const qm_architecture qm_arch_${name};\n")
    string(APPEND addresses "    &qm_arch_${name},\n")
  endforeach()
  set(source ${PROJECT_BINARY_DIR}/generated/architectures.c)
  file(GENERATE OUTPUT ${source} CONTENT
"/* Written by cmake/architectures.cmake. */
#include \"model/arch/arch.h\"

${declarations}
const qm_architecture *const qm_architectures[] = {
${addresses}    NULL,
};
")
  target_sources(${target} PRIVATE ${source})
endfunction()
