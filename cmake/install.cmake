# What `cmake --install` puts where. The result can be moved as a whole.

include(CMakePackageConfigHelpers)

set(libraries qmill)
set(model_headers generate.h model.h quantize.h text.h)
file(GLOB headers RELATIVE ${PROJECT_SOURCE_DIR}/include/qmill include/qmill/*.h)
if(QMILL_TOOLS)
  list(APPEND libraries qmill-model)
else()
  list(REMOVE_ITEM headers ${model_headers})
endif()
list(TRANSFORM headers PREPEND include/qmill/)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/qmill)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
foreach(library ${libraries})
  install(TARGETS ${library} ${library}-static EXPORT qmill-targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  configure_file(cmake/package/${library}.pc.in package/${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${library}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/qmill)
write_basic_package_version_file(package/qmill-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT qmill-targets NAMESPACE qmill:: DESTINATION ${package_folder})
install(FILES cmake/package/qmill-config.cmake ${PROJECT_BINARY_DIR}/package/qmill-config-version.cmake
        DESTINATION ${package_folder})
install(FILES ${skels} DESTINATION ${CMAKE_INSTALL_LIBDIR}/dsp)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(QMILL_TOOLS)
  install(TARGETS qmill-cli ggml-qmill LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

  # The man page takes the options from the command's own help, where the command can run.
  set(man_page ${PROJECT_BINARY_DIR}/package/qmill.1)
  set(man_script ${PROJECT_SOURCE_DIR}/cmake/man_page.cmake)
  set(man_template ${PROJECT_SOURCE_DIR}/cmake/package/qmill.1.in)
  if(NOT CMAKE_CROSSCOMPILING AND NOT QMILL_SANITIZE)
    set(man_program -DPROGRAM=$<TARGET_FILE:qmill-cli>)
  endif()
  add_custom_command(
    OUTPUT ${man_page}
    COMMAND ${CMAKE_COMMAND} ${man_program} -DVERSION=${PROJECT_VERSION} -DINPUT=${man_template}
            -DOUTPUT=${man_page} -P ${man_script}
    DEPENDS qmill-cli ${man_template} ${man_script}
    VERBATIM)
  add_custom_target(qmill-man-page ALL DEPENDS ${man_page})
  install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
