# The digit classifier as a Zephyr application.
cmake_minimum_required(VERSION 3.22)

find_program(ampc_program ampc REQUIRED)
file(REAL_PATH "${ampc_program}" ampc_program)
cmake_path(SET ampc_module NORMALIZE "${ampc_program}/../../share/ampc/zephyr")
list(APPEND EXTRA_ZEPHYR_MODULES "${ampc_module}")

find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(classify C)

target_sources(app PRIVATE main.c)
zephyr_ampc_model(digits MODEL ../digits/digits.ir WEIGHTS ../digits/digits.safetensors PRECISION fp16)
