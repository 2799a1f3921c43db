# The Hexagon back end. Its host side is always built. The DSP's side needs clang and lld 19 or
# later: a skel for each architecture in dsp/, and the emulator's shell. The shell and the skel for
# v73 go into the library too; without the tools empty ones do, and the device says so.

option(QMILL_HEXAGON "Build the DSP's side for v73, if the tools for it are there" ON)
option(QMILL_HEXAGON_DEVICES "Also build the skels for v75 and v79" OFF)
find_program(QMILL_HEXAGON_CC NAMES clang-22 clang-21 clang-20 clang-19 NO_CMAKE_FIND_ROOT_PATH)
find_program(QMILL_HEXAGON_LD NAMES ld.lld-22 ld.lld-21 ld.lld-20 ld.lld-19 NO_CMAKE_FIND_ROOT_PATH)

set(hexagon ${PROJECT_SOURCE_DIR}/src/backend/hexagon)
file(GLOB hexagon_host_sources CONFIGURE_DEPENDS ${hexagon}/*.c ${hexagon}/host/*.c
     ${hexagon}/sim/*.c)
target_sources(qmill-core PRIVATE ${hexagon_host_sources})
set_source_files_properties(${hexagon}/host/skels.c PROPERTIES COMPILE_DEFINITIONS
                                                               QM_BIN_TO_LIB="${bin_to_lib}")

# lld 19 corrupts some relocations within duplex instructions, hence -mno-pairing.
set(hexagon_flags
    --target=hexagon-unknown-linux-musl -std=c11 -O2 -G0 -ffreestanding -nostdlibinc
    -fno-short-enums -ffp-contract=off -fno-math-errno -mllvm=-mno-pairing
    -I${PROJECT_SOURCE_DIR}/include)

# QEMU cannot execute the float instructions that HVX has from v68 on. A device gets the same code,
# so that nothing runs there for the first time.
set(hvx_flags -mhvx=v66 -mhvx-length=128b)

set(hexagon_link_flags --target=hexagon-unknown-linux-musl -nostdlib -fuse-ld=lld
                       --ld-path=${QMILL_HEXAGON_LD})

# A device's loader takes two segments, each on pages of its own.
set(device_layout -Wl,-Bsymbolic,--hash-style=sysv,--no-rosegment
                  -Wl,-z,max-page-size=4096,-z,norelro,-z,separate-loadable-segments)

# Compiles the sources that follow into hexagon/<name>/, and sets `objects`.
function(qmill_compile_for_dsp name own_flags)
  get_directory_property(warnings COMPILE_OPTIONS)
  list(FILTER warnings INCLUDE REGEX "^-W")
  list(APPEND warnings -Wno-shorten-64-to-32) # validation keeps an op's sizes within 32 bits
  set(folder ${PROJECT_BINARY_DIR}/hexagon/${name})
  file(MAKE_DIRECTORY ${folder})
  set(objects)
  foreach(source ${ARGN})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR}/src ${source})
    string(REPLACE "/" "-" object ${path})
    set(object ${folder}/${object}.o)
    set(flags ${own_flags} -ffunction-sections -Wno-pass-failed)
    if(path MATCHES "dsp/(hvx|hmx|libc)/")
      list(APPEND flags ${hvx_flags} -fno-strict-aliasing
           -mllvm=-ignore-bb-reg-pressure) # fuller packets, for a few more spills
    elseif(path MATCHES "op/defs")
      list(APPEND flags -Wno-unused-function) # the references and cases, which only the host runs
    elseif(path MATCHES "cpu/kernels")
      list(APPEND flags -DQM_ISA=portable -DQM_VECTOR_BYTES=16
           [[-DQM_ISA_HEADER="backend/cpu/kernels/isa/portable.h"]])
    endif()
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${QMILL_HEXAGON_CC} ${hexagon_flags} ${warnings} ${flags}
              -I${PROJECT_SOURCE_DIR}/src -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building ${path} for Hexagon (${name})"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

# Later DSPs run the code for v73. Only their DMA descriptors differ.
function(qmill_compile_shared_code)
  file(GLOB sources CONFIGURE_DEPENDS
       src/base/status.c src/format/format.c src/format/dequantize_float.c src/format/rotation.c
       src/format/lattice_points.c
       src/team/*.c src/op/*.c src/op/defs/*.c src/stage/*.c src/plan/planner.c src/plan/execute.c
       src/plan/fusion.c
       src/backend/cpu/kernels/rows.c src/backend/cpu/kernels/gate.c
       src/backend/cpu/kernels/recurrences.c src/backend/cpu/kernels/attention/attend.c
       ${hexagon}/*.c ${hexagon}/dsp/*.c ${hexagon}/dsp/*/*.c)
  list(FILTER sources EXCLUDE REGEX "/op/reference.c$|/qurt/dma.c$")
  qmill_compile_for_dsp(shared "-mv73;-fPIC;-fvisibility=hidden" ${sources})
  add_custom_target(hexagon-shared DEPENDS ${objects})
  set(shared_objects ${objects} PARENT_SCOPE)
endfunction()

function(qmill_add_skel arch)
  qmill_compile_for_dsp(${arch} "-m${arch};-fPIC;-fvisibility=hidden" ${hexagon}/dsp/qurt/dma.c)
  list(APPEND objects ${shared_objects})
  set(skel ${PROJECT_BINARY_DIR}/dsp/libqmill_${arch}_skel.so)
  set(exports ${hexagon}/dsp/qurt/exports.map)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/dsp)
  add_custom_command(
    OUTPUT ${skel}
    COMMAND ${QMILL_HEXAGON_CC} ${hexagon_link_flags} ${device_layout} -shared
            -Wl,--gc-sections,--no-undefined,--version-script=${exports} ${objects} -o ${skel}
    DEPENDS hexagon-shared ${objects} ${exports}
    VERBATIM)
  set(skels ${skels} ${skel} PARENT_SCOPE)
  set(skel ${skel} PARENT_SCOPE)
endfunction()

function(qmill_add_shell shell)
  file(GLOB sources CONFIGURE_DEPENDS src/base/status.c ${hexagon}/dsp/elf.c ${hexagon}/dsp/libc/*.c
       ${hexagon}/sim/dsp/*.c)
  qmill_compile_for_dsp(shell "-mv73;-fno-pic;-ftls-model=local-exec" ${sources})
  add_custom_command(
    OUTPUT ${shell}
    COMMAND ${QMILL_HEXAGON_CC} ${hexagon_link_flags} -static -Wl,--gc-sections,-e,qm_shell_start
            ${objects} -o ${shell}
    DEPENDS ${objects}
    VERBATIM)
endfunction()

# Makes a shared object for qm_module_load() on the DSP, from one freestanding C file. Any further
# arguments are flags.
function(qmill_add_dsp_module target source output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${QMILL_HEXAGON_CC} ${hexagon_flags} ${hexagon_link_flags} -mv73 ${hvx_flags} -fPIC
            -shared ${ARGN} ${source} -o ${output}
    DEPENDS ${source}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${output})
endfunction()

if(QMILL_HEXAGON AND QMILL_HEXAGON_CC AND QMILL_HEXAGON_LD)
  set(shell ${PROJECT_BINARY_DIR}/hexagon/shell.elf)
  qmill_add_shell(${shell})
  qmill_compile_shared_code()
  qmill_add_skel(v73)
  if(QMILL_TESTS)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    qmill_add_dsp_module(example-staged-dsp ${PROJECT_SOURCE_DIR}/examples/staged.c
                         ${PROJECT_BINARY_DIR}/examples/staged-dsp.so ${device_layout})
    # These have the first release's four segments.
    qmill_add_dsp_module(test-tasks-dsp ${PROJECT_SOURCE_DIR}/tests/hexagon/tasks.c
                         ${PROJECT_BINARY_DIR}/hexagon/test-tasks.so)
  endif()
else()
  set(shell ${PROJECT_BINARY_DIR}/hexagon/none)
  set(skel ${shell})
  file(CONFIGURE OUTPUT ${shell} CONTENT "")
endif()
qmill_embed(qmill-core qm_dsp_shell ${shell})
qmill_embed(qmill-core qm_dsp_skel ${skel})

if(QMILL_HEXAGON_DEVICES AND shared_objects)
  foreach(arch v75 v79)
    execute_process(COMMAND ${QMILL_HEXAGON_CC} ${hexagon_flags} -m${arch} -fsyntax-only -xc -
                    INPUT_FILE /dev/null RESULT_VARIABLE unknown ERROR_QUIET)
    if(unknown)
      message(WARNING "No skel for Hexagon ${arch}: ${QMILL_HEXAGON_CC} cannot build one")
      continue()
    endif()
    qmill_add_skel(${arch})
    add_custom_target(hexagon-${arch} ALL DEPENDS ${skel})
  endforeach()
endif()
