# A stand-in for Zephyr, whose sources no package has. It does for a module and an application what Zephyr's build does:
# it runs Kconfig, makes `app`, and leaves the rest to a folder of its own. The board is always QEMU's Cortex-M55.
cmake_path(SET ZEPHYR_BASE NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
execute_process(COMMAND /usr/bin/python3 "${ZEPHYR_BASE}/configure.py" "${CMAKE_SOURCE_DIR}/prj.conf"
  ${EXTRA_ZEPHYR_MODULES} WORKING_DIRECTORY "${CMAKE_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/configuration.cmake")

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_FIND_ROOT_PATH "${ZEPHYR_BASE}")
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(TOOLCHAIN_LIBS gcc)
project(Zephyr-Kernel C)
set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE env) # where Zephyr puts ccache

add_library(app STATIC)
target_link_libraries(app PUBLIC zephyr_interface)
add_subdirectory("${ZEPHYR_BASE}" zephyr)
