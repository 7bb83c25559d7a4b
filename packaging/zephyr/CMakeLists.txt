# Zephyr's build adds this folder, and the application then has
#     zephyr_ampc_model(NAME MODEL FILE [KEYWORD...])
# whose keywords are those of ampc_add_model.
if(CONFIG_AMPC)
  # The package is for the machine that builds, so it lies outside the toolchain's root.
  find_package(ampc REQUIRED CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/../../cmake/ampc" NO_CMAKE_FIND_ROOT_PATH)
endif()

function(zephyr_ampc_model name)
  if(NOT CONFIG_AMPC)
    message(FATAL_ERROR "zephyr_ampc_model(${name}) needs CONFIG_AMPC=y in prj.conf")
  endif()
  separate_arguments(options UNIX_COMMAND "${CONFIG_AMPC_OPTIONS}")
  if(options)
    list(PREPEND options OPTIONS)
  endif()
  ampc_add_model(${name} ${ARGN} ${options})
  # The first has the board's CPU, FPU and float ABI. The second is libgcc, which Zephyr 3 links before the model.
  target_link_libraries(${name} PRIVATE zephyr_interface ${TOOLCHAIN_LIBS})
  target_link_libraries(app PRIVATE ${name})
endfunction()
