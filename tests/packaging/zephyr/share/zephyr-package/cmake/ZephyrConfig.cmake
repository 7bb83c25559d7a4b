# A stand-in for Zephyr, whose sources no package has. It does for a module and an application what Zephyr's build does:
# it runs Kconfig, gives the board's flags to zephyr_interface alone, adds each module as a folder, and links `app` into
# zephyr.elf. The board is always QEMU's Cortex-M4, and the kernel is examples/firmware/board.c.
cmake_path(SET base NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
execute_process(COMMAND /usr/bin/python3 "${base}/configure.py" "${CMAKE_SOURCE_DIR}/prj.conf" ${EXTRA_ZEPHYR_MODULES}
  WORKING_DIRECTORY "${CMAKE_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/configuration.cmake")

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_FIND_ROOT_PATH "${base}")
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
project(Zephyr-Kernel C)
set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE env) # where Zephyr puts ccache

set(machine -mcpu=cortex-m4 -mthumb -mabi=aapcs -mfp16-format=ieee -mtp=soft)
if(CONFIG_FPU)
  list(APPEND machine -mfpu=fpv4-sp-d16 -mfloat-abi=hard)
endif()
add_library(zephyr_interface INTERFACE)
target_include_directories(zephyr_interface INTERFACE "${base}/include" "${CMAKE_SOURCE_DIR}/../firmware")
target_compile_options(zephyr_interface INTERFACE ${machine} -Os -ffreestanding -fno-common -ffunction-sections
  "SHELL:-imacros \"${CMAKE_BINARY_DIR}/autoconf.h\"" $<$<COMPILE_LANGUAGE:C>:-fno-pic> $<$<COMPILE_LANGUAGE:C>:-std=c11>
  $<$<COMPILE_LANGUAGE:ASM>:-xassembler-with-cpp> -Wall -Werror)
target_link_libraries(zephyr_interface INTERFACE gcc)

add_library(app STATIC)
target_link_libraries(app PUBLIC zephyr_interface)
foreach(folder IN LISTS module_folders)
  add_subdirectory("${folder}" "${CMAKE_BINARY_DIR}/modules/ampc")
endforeach()

add_executable(zephyr.elf "${CMAKE_SOURCE_DIR}/../firmware/board.c")
set_target_properties(zephyr.elf PROPERTIES RUNTIME_OUTPUT_DIRECTORY zephyr)
target_link_options(zephyr.elf PRIVATE ${machine} -nostdlib "-T${CMAKE_SOURCE_DIR}/../firmware/firmware.ld")
target_link_libraries(zephyr.elf PRIVATE -Wl,--whole-archive app -Wl,--no-whole-archive)
add_custom_target(run qemu-system-arm -M mps2-an386 -nographic -semihosting -kernel $<TARGET_FILE:zephyr.elf>)
