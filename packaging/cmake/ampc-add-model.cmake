# ampc_add_model(NAME MODEL FILE [KEYWORD...]) makes the static library NAME, whose header is NAME.h.
# Each keyword is the option of the same name; docs/build-systems.md lists them.

# A target's flags come from many variables, properties and generator expressions, and meet only in a compile command.
# So NAME_ampc_probe has one source with NAME's flags, and a launcher that turns its command into ampc's options. CMake
# runs that again whenever the command changes.
function(_ampc_add_probe name language)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/ampc/probe.c")
  file(CONFIGURE OUTPUT "${source}" CONTENT "/* Only the command that would compile this file matters. */\n")
  set_source_files_properties("${source}" PROPERTIES LANGUAGE ${language} OBJECT_DEPENDS "${AMPC_FLAGS_EXECUTABLE}")
  add_library(${name}_ampc_probe OBJECT EXCLUDE_FROM_ALL "${source}")
  set_target_properties(${name}_ampc_probe PROPERTIES
    ${language}_COMPILER_LAUNCHER "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/probe;${AMPC_FLAGS_EXECUTABLE}"
    COMPILE_OPTIONS "SHELL:$<TARGET_PROPERTY:${name},COMPILE_FLAGS>;$<TARGET_PROPERTY:${name},COMPILE_OPTIONS>"
    RULE_LAUNCH_COMPILE "" UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF CXX_SCAN_FOR_MODULES OFF)
endfunction()

# Compiles ampc_PART.c of the runtime stub for a model. Every model has its own copy, built with its flags, and the
# linker takes the first.
function(_ampc_add_runtime name part)
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "ampc_add_model(${name}) needs ampc_${part}.c, so add C to the project's languages")
  endif()
  find_package(Threads REQUIRED QUIET)
  target_sources(${name} PRIVATE "${AMPC_RUNTIME_STUB_DIR}/ampc_${part}.c")
  target_compile_features(${name} PRIVATE c_std_11)
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${AMPC_RUNTIME_STUB_DIR}>")
  target_link_libraries(${name} PRIVATE Threads::Threads)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

function(_ampc_add_dnnl name)
  find_path(AMPC_DNNL_INCLUDE_DIR dnnl.h REQUIRED)
  find_library(AMPC_DNNL_LIBRARY dnnl REQUIRED)
  _ampc_add_runtime(${name} dnnl)
  target_include_directories(${name} SYSTEM PRIVATE "${AMPC_DNNL_INCLUDE_DIR}")
  target_link_libraries(${name} PRIVATE "${AMPC_DNNL_LIBRARY}")
endfunction()

function(_ampc_option_for keyword variable)
  string(TOLOWER "--${keyword}" option)
  string(REPLACE "_" "-" option "${option}")
  set(${variable} ${option} PARENT_SCOPE)
endfunction()

# Makes FILE or NAME=FILE absolute, and adds the file to `inputs`, so that the project can generate it.
function(_ampc_take_file keyword variable)
  set(file "${${variable}}")
  set(label "")
  if(keyword STREQUAL "INPUT" AND NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${file}" AND file MATCHES "^([^/=]+=)(.+)")
    set(label "${CMAKE_MATCH_1}")
    set(file "${CMAKE_MATCH_2}")
  endif()
  if(NOT file MATCHES "^\\$<")
    cmake_path(ABSOLUTE_PATH file)
  endif()
  set(${variable} "${label}${file}" PARENT_SCOPE)
  set(inputs ${inputs} "${file}" PARENT_SCOPE)
endfunction()

function(ampc_add_model name)
  set(switches WEIGHTS_ONLY NARROW_IO REPRODUCIBLE HOOKS SELF_TEST)
  set(singles SIGNATURE PRECISION OUT_DTYPE WEIGHT_BITS POLICY THREADS CONVOLUTION OFFLOAD MAX_RAM MAX_FLASH MAX_ERROR NAME
    WEIGHTS_SECTION WEIGHTS_OUT STEP_WORK REPORT)
  set(lists WEIGHTS SHAPE BOUND STATE SET OUTPUT INPUT RAM)
  cmake_parse_arguments(PARSE_ARGV 1 given "${switches}" "MODEL;${singles}" "OPTIONS;CPU;${lists}")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ampc_add_model(${name}) does not know: ${given_UNPARSED_ARGUMENTS}")
  elseif(DEFINED given_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "ampc_add_model(${name}) needs a value after ${given_KEYWORDS_MISSING_VALUES}")
  elseif(NOT given_MODEL)
    message(FATAL_ERROR "ampc_add_model(${name}) needs MODEL and a file")
  endif()

  if(CMAKE_C_COMPILER_LOADED)
    set(language C)
  elseif(CMAKE_CXX_COMPILER_LOADED)
    set(language CXX)
  else()
    message(FATAL_ERROR "ampc_add_model(${name}) asks the compiler for the target, so the project needs C or CXX")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/ampc/${name}")
  get_property(many_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(many_configurations)
    string(APPEND folder "/$<CONFIG>")
  endif()
  set(stem "${folder}/${name}")

  set(folders "${folder}")
  foreach(written given_REPORT given_WEIGHTS_OUT)
    if(${written})
      cmake_path(ABSOLUTE_PATH ${written} BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
      cmake_path(GET ${written} PARENT_PATH parent)
      list(APPEND folders "${parent}")
    endif()
  endforeach()

  set(inputs "")
  _ampc_take_file(MODEL given_MODEL)
  set(words "${given_MODEL}" -o "${stem}.o")
  foreach(keyword IN LISTS switches singles lists)
    _ampc_option_for(${keyword} option)
    if(NOT keyword IN_LIST switches)
      foreach(value IN LISTS given_${keyword})
        if(keyword MATCHES "^(WEIGHTS|POLICY|INPUT)$")
          _ampc_take_file(${keyword} value)
        endif()
        list(APPEND words "${option}=${value}")
      endforeach()
    elseif(given_${keyword})
      list(APPEND words ${option})
    endif()
  endforeach()
  if(given_CPU)
    list(JOIN given_CPU "," cpus)
    list(APPEND words "--cpu=${cpus}")
  endif()

  _ampc_add_probe(${name} ${language})
  set(probed "$<TARGET_OBJECTS:${name}_ampc_probe>")
  # Makefile generators add each depfile to those before it, so a file that is gone would rebuild the model for ever.
  set(old_depfiles "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.dir/compiler_depend.internal")
  add_custom_command(OUTPUT "${stem}.o" "${stem}.h" ${given_REPORT} ${given_WEIGHTS_OUT}
    COMMAND "${CMAKE_COMMAND}" -E rm -f "${old_depfiles}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory ${folders}
    COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/compile" "${AMPC_EXECUTABLE}" "${probed}" "${stem}.d"
      ${words} ${given_OPTIONS}
    DEPENDS "${AMPC_EXECUTABLE}" ${name}_ampc_probe "${probed}" ${inputs}
    DEPFILE "${stem}.d"
    COMMENT "Compiling model ${name}"
    VERBATIM)
  add_library(${name} STATIC "${stem}.o" "${stem}.h")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")

  # Bare metal and WASI have no threads; the application brings its own parallel_for.
  if(given_THREADS AND NOT CMAKE_SYSTEM_NAME MATCHES "^(Generic|Zephyr|WASI)")
    _ampc_add_runtime(${name} pool)
  endif()
  if(given_OFFLOAD STREQUAL "dnnl")
    _ampc_add_dnnl(${name})
  endif()
endfunction()
