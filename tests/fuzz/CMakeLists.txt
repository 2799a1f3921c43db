# One program for each fuzz_*.c. The preset "fuzz" links them to libFuzzer. In any other build they
# only replay the files that they are given.

add_custom_target(fuzz-targets)
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  add_dependencies(fuzz-targets ${name})
  target_link_libraries(${name} PRIVATE qmill-test-support)
  if(QMILL_SANITIZE MATCHES "fuzzer")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${name} PRIVATE replay.c)
  endif()
endforeach()

foreach(name fuzz_gguf fuzz_importance fuzz_safetensors fuzz_tokenizer fuzz_tuning)
  target_sources(${name} PRIVATE model_files.c)
  if(QMILL_SANITIZE MATCHES "address")
    target_sources(${name} PRIVATE file_ends.c)
    target_link_options(${name} PRIVATE LINKER:--wrap=mmap,--wrap=munmap)
  endif()
endforeach()

# The DSP's own code, compiled for the host.
set(dsp ${PROJECT_SOURCE_DIR}/src/backend/hexagon/dsp)
target_sources(fuzz_dsp_queue PRIVATE ${dsp}/server.c ${dsp}/programs.c ${dsp}/elf.c
                                      dsp_kernels.c)

if(QMILL_SANITIZE MATCHES "fuzzer")
  target_sources(fuzz_ttir PRIVATE mutate_kernels.c)
  target_sources(fuzz_dsp_queue PRIVATE mutate_kernels.c)
  set_source_files_properties(mutate_kernels.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
