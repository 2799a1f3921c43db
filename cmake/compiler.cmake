# The Triton compiler, which is part of libqmill. It copies the prelude into every kernel.

if(NOT QMILL_COMPILER)
  # Loading a compiled kernel still checks it against the table of targets.
  target_sources(qmill-core PRIVATE src/compiler/absent.c src/compiler/target.c)
  return()
endif()

file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS src/compiler/*.c)
list(FILTER compiler_sources EXCLUDE REGEX "/absent\\.c$")
target_sources(qmill-core PRIVATE ${compiler_sources})

qmill_embed(qmill-core ir_prelude_abi ${PROJECT_SOURCE_DIR}/src/op/kernel_abi.h)
foreach(part base x86 scalar vector arithmetic maths matmul soft_libm bounds)
  qmill_embed(qmill-core ir_prelude_${part} ${PROJECT_SOURCE_DIR}/src/compiler/prelude/${part}.c.in)
endforeach()
