# What needs no package runs under CTest. pytest runs the rest: see conftest.py.

# One library answers to the name of every vendor's.
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.c)
set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/stand-ins)
add_library(stand_in SHARED ${stand_in_sources})
target_include_directories(stand_in PRIVATE .. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(stand_in PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/stand_in/twins.ld)
set_target_properties(stand_in PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${stand_ins})
file(MAKE_DIRECTORY ${stand_ins})
foreach(name libcuda.so.1 libnvrtc.so.13 libamdhip64.so.7 libhiprtc.so.7 libze_loader.so.1 libocloc.so)
  file(CREATE_LINK libstand_in.so ${stand_ins}/${name} SYMBOLIC)
endforeach()
add_library(old_nvrtc SHARED old_nvrtc.c)
target_include_directories(old_nvrtc PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(old_nvrtc PRIVATE -Wl,--no-as-needed stand_in)
set_target_properties(old_nvrtc PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${stand_ins}
                                           OUTPUT_NAME nvrtc SUFFIX .so.12)

foreach(name test_gpu_drivers test_gpu_tables test_gpu_self_test write_sources)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE qmill-test-support)
endforeach()
target_link_libraries(test_gpu_drivers PRIVATE stand_in)
add_dependencies(test_gpu_drivers old_nvrtc)

add_test(NAME test_gpu_tables COMMAND test_gpu_tables)
add_test(NAME test_gpu_drivers COMMAND test_gpu_drivers)
set_tests_properties(test_gpu_drivers PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${stand_ins} TIMEOUT 600)
