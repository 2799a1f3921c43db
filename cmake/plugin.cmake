# libggml-qmill.so, the back end for llama.cpp. It is one file, with libqmill inside, and links to
# no ggml library.

set(QMILL_GGML_SOURCE "" CACHE PATH "A llama.cpp or ggml checkout to build the plugin for")

file(GLOB plugin_sources CONFIGURE_DEPENDS integrations/ggml/*.c)
add_library(ggml-qmill MODULE ${plugin_sources})
target_link_libraries(ggml-qmill PRIVATE qmill-static ${CMAKE_DL_LIBS})
if(NOT APPLE)
  # It exports only its entry points, and stays loaded, as libqmill's threads outlive the host's use.
  target_link_options(ggml-qmill PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
endif()

if(QMILL_GGML_SOURCE)
  set(ggml_folder ${QMILL_GGML_SOURCE})
  if(EXISTS ${ggml_folder}/ggml/src/ggml-backend-impl.h)
    set(ggml_folder ${ggml_folder}/ggml)
  elseif(NOT EXISTS ${ggml_folder}/src/ggml-backend-impl.h)
    message(FATAL_ERROR "QMILL_GGML_SOURCE: ${ggml_folder} is not a checkout of llama.cpp or ggml")
  endif()
  file(STRINGS ${ggml_folder}/CMakeLists.txt parts REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" parts "${parts}")
  string(JOIN "." ggml_version ${parts})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ggml_folder}/CMakeLists.txt)
  target_include_directories(ggml-qmill SYSTEM PRIVATE ${ggml_folder}/include ${ggml_folder}/src)
  target_compile_definitions(ggml-qmill PRIVATE QM_GGML_SOURCE_VERSION="${ggml_version}")
endif()
