# libqmill, which needs only libc and pthreads.

include(CheckCCompilerFlag)
include(cmake/cpu_formats.cmake)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(QMILL_SYSTEM linux CACHE STRING "The files in src/base/system: linux or posix")
else()
  set(QMILL_SYSTEM posix CACHE STRING "The files in src/base/system: linux or posix")
endif()

file(GLOB core_sources CONFIGURE_DEPENDS
     src/base/*.c src/format/*.c src/gguf/*.c src/team/*.c src/op/*.c src/op/*/*.c
     src/stage/*.c src/plan/*.c src/runtime/*.c src/backend/cpu/*.c src/api/*.c
     src/base/system/${QMILL_SYSTEM}*.c)
add_library(qmill-core OBJECT ${core_sources})
set(core_objects $<TARGET_OBJECTS:qmill-core>)

# The kernels are compiled once for each instruction set that the compiler knows. The library picks
# among them at run time, so nothing else gets these flags.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/backend/cpu/kernels/*.c)
list(FILTER kernel_sources EXCLUDE REGEX "/kernels/formats/")
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Otherwise gcc regroups the chains of integer additions, and spills their terms.
  set(kernel_flags -fno-tree-reassoc -fno-tree-ter)
else()
  set(kernel_flags -Wno-pass-failed)
endif()
if(QMILL_SANITIZE MATCHES "address") # it sees a bad pointer anyway, and these double the build
  list(APPEND kernel_flags -fno-sanitize=null,pointer-overflow,object-size)
endif()
function(qmill_add_kernels isa header vector_bytes)
  string(TOUPPER ${isa} upper)
  string(JOIN " " flags ${ARGN})
  check_c_compiler_flag("${flags}" QMILL_CAN_BUILD_${upper})
  if(QMILL_CAN_BUILD_${upper})
    qmill_list_cpu_formats(${isa} format_sources)
    add_library(qmill-${isa} OBJECT ${kernel_sources} ${format_sources})
    target_compile_options(qmill-${isa} PRIVATE ${ARGN} ${kernel_flags})
    target_compile_definitions(
      qmill-${isa} PRIVATE QM_ISA=${isa} QM_VECTOR_BYTES=${vector_bytes}
                           QM_ISA_HEADER="backend/cpu/kernels/isa/${header}.h")
    if(NOT isa STREQUAL "portable") # tools get each source once
      set_target_properties(qmill-${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
    target_compile_definitions(qmill-core PRIVATE QM_HAVE_${upper})
    set(core_objects ${core_objects} $<TARGET_OBJECTS:qmill-${isa}> PARENT_SCOPE)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  qmill_add_kernels(avx2 avx2 32 ${avx2_flags})
  qmill_add_kernels(avx_vnni avx2 32 ${avx2_flags} -mavxvnni)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  qmill_add_kernels(avx512 avx512 64 ${avx512_flags})
  qmill_add_kernels(avx512_vnni avx512 64 ${avx512_flags} -mavx512vnni)
  if(NOT QMILL_SANITIZE) # its register numbers are constants only once loops are unrolled
    qmill_add_kernels(amx amx 64 ${avx512_flags} -mavx512vnni -mamx-tile -mamx-int8 -O2)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU") # here it also moves loads early, and spills them
    list(APPEND kernel_flags -fno-schedule-insns)
  endif()
  qmill_add_kernels(neon_dotprod neon 16 -march=armv8.2-a+dotprod)
  qmill_add_kernels(neon_i8mm neon 16 -march=armv8.2-a+dotprod+i8mm)
endif()
qmill_add_kernels(portable portable 16 -DQM_ROLLED_GROUPS)

include(cmake/gpu.cmake)
include(cmake/hexagon.cmake)
include(cmake/compiler.cmake)

qmill_add_libraries(qmill ${core_objects})
target_link_libraries(qmill PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
target_link_libraries(qmill-static PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
