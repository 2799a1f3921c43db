# libqmill-model and the qmill command.

find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE model_sources CONFIGURE_DEPENDS src/model/*.c)
add_library(qmill-model-objects OBJECT ${model_sources})
include(cmake/architectures.cmake)
qmill_list_architectures(qmill-model-objects)
target_link_libraries(qmill-model-objects PRIVATE PkgConfig::PCRE2 PkgConfig::JANSSON)

qmill_add_libraries(qmill-model $<TARGET_OBJECTS:qmill-model-objects>)
target_link_libraries(qmill-model PUBLIC qmill PRIVATE PkgConfig::PCRE2 PkgConfig::JANSSON Threads::Threads m)
target_link_libraries(qmill-model-static PUBLIC qmill-static ${PCRE2_LDFLAGS} ${JANSSON_LDFLAGS})
string(JOIN " " model_link_flags ${PCRE2_LDFLAGS} ${JANSSON_LDFLAGS})
set_target_properties(qmill-model PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(qmill-cli ${cli_sources})
set_target_properties(qmill-cli PROPERTIES OUTPUT_NAME qmill)
target_link_libraries(qmill-cli PRIVATE qmill-model-static PkgConfig::JANSSON ${CMAKE_DL_LIBS})
set_source_files_properties(src/cli/exec.c PROPERTIES COMPILE_DEFINITIONS QM_BIN_TO_LIB="${bin_to_lib}")

# The command as one file to copy to another machine: it needs only the C library.
add_executable(qmill-standalone EXCLUDE_FROM_ALL ${cli_sources} $<TARGET_OBJECTS:qmill-model-objects>)
target_include_directories(qmill-standalone PRIVATE ${JANSSON_INCLUDE_DIRS})
target_link_libraries(qmill-standalone PRIVATE qmill-static :libpcre2-8.a :libjansson.a ${CMAKE_DL_LIBS})

# The examples link to the shared libraries, so they can use nothing but the public API.
if(QMILL_TESTS)
  file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
  foreach(source ${example_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(example-${name} ${source})
    set_target_properties(example-${name} PROPERTIES OUTPUT_NAME ${name}
                                                     RUNTIME_OUTPUT_DIRECTORY examples)
    target_link_libraries(example-${name} PRIVATE qmill-model m)
  endforeach()
endif()
