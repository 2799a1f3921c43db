# One cmocka program for each file in unit/. The tests in cli/ and oracle/ run under pytest.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(qmill-test-support STATIC ${support_sources})
target_include_directories(qmill-test-support PUBLIC .)
target_link_libraries(qmill-test-support PUBLIC qmill-model-static PkgConfig::CMOCKA)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE qmill-test-support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT QMILL_TUNING=none)
endforeach()
target_sources(test_trace PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/json_output.c)
target_compile_definitions(test_compiler_option PRIVATE QMILL_COMPILER=$<BOOL:${QMILL_COMPILER}>)

add_subdirectory(hexagon)
add_subdirectory(gpu)
add_subdirectory(fuzz)
