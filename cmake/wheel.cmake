# The wheel's binaries all lie in the package's folder. A wheel holds no links, hence no versions.

foreach(library qmill qmill-model)
  set_property(TARGET ${library} PROPERTY VERSION)
  set_property(TARGET ${library} PROPERTY SOVERSION)
endforeach()
install(TARGETS qmill qmill-model qmill-cli ggml-qmill DESTINATION qmill)
