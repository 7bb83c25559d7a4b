# The digit classifier in a main loop on a Cortex-M7. README.md has the commands.
cmake_minimum_required(VERSION 3.22)
project(main_loop C)

find_package(ampc REQUIRED)
ampc_add_model(reader MODEL ../digits/digits.ir WEIGHTS ../digits/digits.safetensors PRECISION fp16
  RAM dtcm=4K sram=64K STEP_WORK 5000 HOOKS WEIGHTS_OUT reader.weights SELF_TEST INPUT ../digits/samples.safetensors)

add_executable(main_loop firmware.c ../firmware/board.c)
target_link_options(main_loop PRIVATE -nostdlib -Wl,--gc-sections "-T${PROJECT_SOURCE_DIR}/banks.ld")
target_link_libraries(main_loop PRIVATE reader gcc)
