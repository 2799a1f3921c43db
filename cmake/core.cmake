# libqmill, which needs only libc and pthreads.

file(GLOB core_sources CONFIGURE_DEPENDS
     src/base/*.c src/format/*.c src/gguf/*.c src/team/*.c src/op/*.c src/stage/*.c src/plan/*.c
     src/runtime/*.c src/backend/cpu/*.c src/api/*.c)
add_library(qmill-core OBJECT ${core_sources})

qmill_add_libraries(qmill $<TARGET_OBJECTS:qmill-core>)
target_link_libraries(qmill PRIVATE Threads::Threads m)
target_link_libraries(qmill-static PUBLIC Threads::Threads m)
