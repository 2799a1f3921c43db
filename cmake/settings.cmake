# Compiler settings for all of our own code.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
add_compile_options($<$<CONFIG:>:-O2>) # for a parent project that names no build type

include_directories(include src)
add_compile_definitions(_GNU_SOURCE)

# The same-bits promise needs every rounding to be the one that the source spells out.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
if(QMILL_WERROR)
  add_compile_options(-Werror)
endif()
if(QMILL_SANITIZE)
  add_compile_options(-fsanitize=${QMILL_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_compile_definitions(QM_SANITIZED)
  add_link_options(-fsanitize=${QMILL_SANITIZE})
endif()

find_package(Threads REQUIRED)

# Makes lib<name>.so as the target <name>, and lib<name>.a as <name>-static. Other projects put
# qmill:: before each.
function(qmill_add_libraries name)
  add_library(${name} SHARED ${ARGN})
  add_library(${name}-static STATIC ${ARGN})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
                                           SOVERSION ${PROJECT_VERSION_MAJOR})
  set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name})
  foreach(target ${name} ${name}-static)
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    add_library(qmill::${target} ALIAS ${target})
  endforeach()
endfunction()

# Compiles a file into a target as `name` and `name`_bytes, so that nothing must be found at run
# time. See embed.cmake.
function(qmill_embed target name file)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  set(source ${PROJECT_BINARY_DIR}/embedded/${name}.c)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${source} -DNAME=${name} -P ${script}
    DEPENDS ${file} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
