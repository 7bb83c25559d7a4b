# Gives the board's flags to zephyr_interface alone, in each of the forms that Zephyr uses, adds each module as a folder,
# and links zephyr.elf. The kernel is examples/firmware/board.c.
set(firmware "${CMAKE_SOURCE_DIR}/../firmware")
set(machine -mcpu=cortex-m55 -mthumb -mabi=aapcs -mtp=soft)
if(CONFIG_FPU)
  list(APPEND machine -mfpu=auto -mfloat-abi=hard)
endif()
if(CONFIG_FP16_ALT)
  list(APPEND machine -mfp16-format=alternative)
endif()

# Most flags are lists that another target holds.
add_custom_target(compiler)
set_target_properties(compiler PROPERTIES imacros -imacros addressing "-fno-pic;-fno-pie" debugging "-g;-gdwarf-4"
  warnings "-Wall;-Werror;-Wdouble-promotion;SHELL:-Wformat -Wformat-security")
set(autoconf "\"${CMAKE_BINARY_DIR}/autoconf.h\"")
file(WRITE "${CMAKE_BINARY_DIR}/library.specs" "%rename cpp plain_cpp\n\n*cpp:\n-DHAS_LIBRARY %(plain_cpp)\n")

add_library(zephyr_interface INTERFACE)
target_include_directories(zephyr_interface INTERFACE include "${firmware}")
target_compile_options(zephyr_interface INTERFACE ${machine} -Os -ffreestanding -ffunction-sections
  -fdiagnostics-color=always -ftls-model=local-exec --param=min-pagesize=0 "--sysroot=${CMAKE_BINARY_DIR}"
  "-specs=${CMAKE_BINARY_DIR}/library.specs" "-fmacro-prefix-map=${CMAKE_SOURCE_DIR}=CMAKE_SOURCE_DIR"
  "SHELL: $<$<COMPILE_LANGUAGE:C>:$<TARGET_PROPERTY:compiler,imacros> ${autoconf}>"
  "SHELL: $<$<COMPILE_LANGUAGE:ASM>:$<TARGET_PROPERTY:compiler,imacros> ${autoconf}>"
  $<$<COMPILE_LANGUAGE:C>:$<TARGET_PROPERTY:compiler,addressing>>
  $<$<COMPILE_LANGUAGE:C>:$<TARGET_PROPERTY:compiler,warnings>>
  $<TARGET_PROPERTY:compiler,debugging> $<TARGET_PROPERTY:compiler,never_set>
  $<$<COMPILE_LANGUAGE:ASM>:-xassembler-with-cpp>)

foreach(folder IN LISTS module_folders)
  add_subdirectory("${folder}" "${CMAKE_BINARY_DIR}/modules/ampc")
endforeach()

# Some flags come after the modules.
target_compile_options(zephyr_interface INTERFACE $<$<COMPILE_LANGUAGE:C>:-std=c99>)

# The libraries are in Zephyr 3's order, where libgcc comes before whatever `app` links. A section that the linker
# script does not name is an error, as in Zephyr's own tests.
add_executable(zephyr.elf "${firmware}/board.c")
target_compile_options(zephyr.elf PRIVATE ${machine} -ffreestanding)
target_link_options(zephyr.elf PRIVATE ${machine} -nostdlib -Wl,--gc-sections,--orphan-handling=error,--fatal-warnings
  "-T${CMAKE_CURRENT_SOURCE_DIR}/board.ld")
target_link_libraries(zephyr.elf PRIVATE -Wl,--whole-archive app -Wl,--no-whole-archive ${TOOLCHAIN_LIBS})
add_custom_target(run qemu-system-arm -M mps3-an547 -nographic -semihosting -kernel $<TARGET_FILE:zephyr.elf>)
