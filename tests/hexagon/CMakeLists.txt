# The cmocka programs that drive the DSP. test_device.py runs them, beside the slower tests.

foreach(name test_dsp test_dsp_queue)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE qmill-test-support)
  target_compile_definitions(${name} PRIVATE TASKS_PATH="${PROJECT_BINARY_DIR}/hexagon/test-tasks.so")
endforeach()

add_library(cdsprpc MODULE refusing_fastrpc.c)
target_include_directories(cdsprpc PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
