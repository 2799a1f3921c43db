# The Hexagon back end. Its host side is always built. The DSP's image needs clang and lld 19 or
# later, and goes into the library; without them an empty one does, and the device says so.

option(QMILL_HEXAGON "Build the DSP's image, if the tools for it are there" ON)
option(QMILL_HEXAGON_DEVICES "Also build images for v73, v75 and v79" OFF)
find_program(QMILL_HEXAGON_CC NAMES clang-22 clang-21 clang-20 clang-19)
find_program(QMILL_HEXAGON_LD NAMES ld.lld-22 ld.lld-21 ld.lld-20 ld.lld-19)

file(GLOB hexagon_host_sources CONFIGURE_DEPENDS src/backend/hexagon/*.c
     src/backend/hexagon/host/*.c)
target_sources(qmill-core PRIVATE ${hexagon_host_sources})

# lld 19 corrupts some relocations within duplex instructions, hence -mno-pairing.
set(hexagon_flags
    --target=hexagon-unknown-linux-musl -std=c11 -O2 -G0 -ffreestanding -nostdlibinc
    -fno-short-enums -ffp-contract=off -fno-math-errno -mllvm=-mno-pairing
    -I${PROJECT_SOURCE_DIR}/include)
set(hexagon_link_flags --target=hexagon-unknown-linux-musl -nostdlib -fuse-ld=lld
                       --ld-path=${QMILL_HEXAGON_LD})

# Makes hexagon/<name>.elf. `hvx` is the version of the vector instructions that it may use.
function(qmill_add_dsp_image name arch hvx)
  file(GLOB vector_sources CONFIGURE_DEPENDS src/backend/hexagon/dsp/*/*.c)
  file(GLOB scalar_sources CONFIGURE_DEPENDS
       src/base/status.c src/format/format.c src/format/dequantize_float.c src/format/rotation.c
       src/format/lattice_points.c
       src/team/*.c src/op/*.c src/op/defs/*.c src/stage/*.c src/plan/planner.c src/plan/execute.c
       src/plan/fusion.c
       src/backend/cpu/kernels/rows.c src/backend/cpu/kernels/gate.c
       src/backend/cpu/kernels/recurrences.c src/backend/cpu/kernels/attention/attend.c
       src/backend/hexagon/*.c src/backend/hexagon/dsp/*.c)
  list(FILTER scalar_sources EXCLUDE REGEX "/op/reference.c$")
  get_directory_property(warnings COMPILE_OPTIONS)
  list(FILTER warnings INCLUDE REGEX "^-W")
  list(APPEND warnings -Wno-shorten-64-to-32) # validation keeps an op's sizes within 32 bits
  set(folder ${PROJECT_BINARY_DIR}/hexagon/${name})
  file(MAKE_DIRECTORY ${folder})

  set(objects)
  foreach(source ${scalar_sources} ${vector_sources})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR}/src ${source})
    string(REPLACE "/" "-" object ${path})
    set(object ${folder}/${object}.o)
    set(flags -m${arch} -fno-pic -ftls-model=local-exec -ffunction-sections -Wno-pass-failed)
    if(source IN_LIST vector_sources)
      list(APPEND flags -mhvx=${hvx} -mhvx-length=128b -fno-strict-aliasing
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
  add_custom_command(
    OUTPUT ${folder}.elf
    COMMAND ${QMILL_HEXAGON_CC} ${hexagon_link_flags} -static -Wl,--gc-sections,-e,qm_sim_start
            ${objects} -o ${folder}.elf
    DEPENDS ${objects}
    VERBATIM)
endfunction()

# Makes a shared object for qm_module_load() on the DSP, from one freestanding C file.
function(qmill_add_dsp_module target source output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${QMILL_HEXAGON_CC} ${hexagon_flags} ${hexagon_link_flags} -mv73 -mhvx=v66
            -mhvx-length=128b -fPIC -shared ${source} -o ${output}
    DEPENDS ${source}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${output})
endfunction()

if(QMILL_HEXAGON AND QMILL_HEXAGON_CC AND QMILL_HEXAGON_LD)
  set(dsp_image ${PROJECT_BINARY_DIR}/hexagon/sim.elf)
  # QEMU cannot execute the float instructions that HVX has from v68 on.
  qmill_add_dsp_image(sim v73 v66)
  if(QMILL_TESTS)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    qmill_add_dsp_module(example-staged-dsp ${PROJECT_SOURCE_DIR}/examples/staged.c
                         ${PROJECT_BINARY_DIR}/examples/staged-dsp.so)
    qmill_add_dsp_module(test-tasks-dsp ${PROJECT_SOURCE_DIR}/tests/hexagon/tasks.c
                         ${PROJECT_BINARY_DIR}/hexagon/test-tasks.so)
  endif()
else()
  set(dsp_image ${PROJECT_BINARY_DIR}/hexagon/none)
  file(CONFIGURE OUTPUT ${dsp_image} CONTENT "")
endif()
qmill_embed(qmill-core qm_dsp_image ${dsp_image})

if(QMILL_HEXAGON_DEVICES)
  foreach(arch v73 v75 v79)
    execute_process(COMMAND ${QMILL_HEXAGON_CC} ${hexagon_flags} -m${arch} -fsyntax-only -xc -
                    INPUT_FILE /dev/null RESULT_VARIABLE unknown ERROR_QUIET)
    if(unknown)
      message(WARNING "No image for Hexagon ${arch}: ${QMILL_HEXAGON_CC} cannot build one")
      continue()
    endif()
    qmill_add_dsp_image(${arch} ${arch} ${arch})
    add_custom_target(hexagon-${arch} ALL DEPENDS ${PROJECT_BINARY_DIR}/hexagon/${arch}.elf)
  endforeach()
endif()
