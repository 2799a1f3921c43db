# The GPU back end. It needs no SDK: drivers are opened, and kernels compiled, at run time.

file(GLOB gpu_sources CONFIGURE_DEPENDS src/backend/gpu/*.c src/backend/gpu/drivers/*.c)
target_sources(qmill-core PRIVATE ${gpu_sources})

file(GLOB_RECURSE gpu_kernels CONFIGURE_DEPENDS src/backend/gpu/kernels/*)
foreach(file ${gpu_kernels} ${PROJECT_SOURCE_DIR}/src/op/operands.h)
  get_filename_component(name ${file} NAME_WE)
  qmill_embed(qmill-core qm_${name}_source ${file})
endforeach()
