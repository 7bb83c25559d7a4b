# The digit classifier as a program, or with --toolchain cortex-m4.cmake as firmware.
cmake_minimum_required(VERSION 3.22)
project(classify C)

find_package(ampc REQUIRED)
set(files MODEL ../digits/digits.ir WEIGHTS ../digits/digits.safetensors POLICY ../digits/policy.json)

if(CMAKE_SYSTEM_NAME STREQUAL "Generic")
  ampc_add_model(digits ${files} PRECISION fp16 NARROW_IO MAX_RAM 16K MAX_FLASH 64K)
  add_executable(classify ../firmware/main.c ../firmware/board.c)
  target_link_options(classify PRIVATE -nostdlib -Wl,--gc-sections "-T${PROJECT_SOURCE_DIR}/../firmware/firmware.ld")
  target_link_libraries(classify PRIVATE digits gcc)
else()
  ampc_add_model(digits ${files})
  add_executable(classify ../digits/main.c)
  target_link_libraries(classify PRIVATE digits)
endif()
